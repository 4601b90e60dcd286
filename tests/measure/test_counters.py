"""Counters on both devices. patterns.tsv holds what an H100's own counters gave for each launch of patterns.cu."""

import csv
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from pipeline.compiler.program import Build
from pipeline.measure import host_counters

pytestmark = pytest.mark.alone

HERE = Path(__file__).parent
TEXTBOOK = HERE.parents[1] / "benchmarks" / "textbook.yaml"
with (HERE / "patterns.tsv").open() as table:
    PATTERNS = {
        "{},{}".format(*form): list(rows)
        for form, rows in groupby(csv.DictReader(table, delimiter="\t"), lambda row: (row["kind"], row["bytes"]))
    }


@pytest.fixture
def counted(run_on, device):
    def count(entry, *overrides):
        outcome = run_on(device, f"kernel.entry={entry}", "problem.blocks=2", *overrides, file=TEXTBOOK)
        assert not outcome.warnings
        return {name.removeprefix("counters."): value for name, value in outcome.metrics.items()}

    return count


@pytest.mark.parametrize("form", PATTERNS)
def test_the_host_counts_one_warps_access_as_an_h100_does(host, execute, form):
    build, data = Build(HERE / "patterns.cu", f"touch<{form}>"), np.zeros(4096, np.uint32)
    for row in PATTERNS[form]:
        at = np.array(row["elements"].split(), np.int32) * int(row["bytes"])
        found = host_counters.count(lambda at=at: execute(host, build, at, data, block=32)).values
        expected = {"bank_conflicts": int(row["conflicts"])}
        for kind, done in (("load", "loaded"), ("store", "stored")):
            if sectors := int(row[f"sectors_{done}"]):
                expected[f"global_{kind}_efficiency"] = int(row[f"bytes_{done}"]) / (32 * sectors)
        assert {name: found[name] for name in expected} == expected, row


def test_each_column_of_a_tile_has_31_conflicts_and_none_once_padded(counted):
    assert counted("transpose")["bank_conflicts"] == 2 * 32 * 31
    assert counted("transpose_padded")["bank_conflicts"] == 0


@pytest.mark.gpu
def test_a_padded_tile_has_no_conflicts_on_a_full_gpu_either(run_on, gpu):
    outcome = run_on(gpu, "kernel.entry=transpose_padded", "problem.blocks=16384", file=TEXTBOOK)
    assert outcome.metrics["counters.bank_conflicts"] == 0


def test_the_host_names_the_line_that_has_the_conflicts(run_on, host):
    diagnosis = run_on(host, "problem.blocks=1", file=TEXTBOOK).metrics["counters.diagnosis"]
    sentence, line = diagnosis.splitlines()[:2]
    assert sentence == "Bank conflicts take 94% of shared memory's turns."  # 992 of 32 + 1024
    assert line.startswith("  textbook.cu:14 (from textbook.cu:17): 992 conflicts, 31 an access | ")
    assert line.endswith("= tile[lane][column];")


def test_neighbouring_loads_count_as_the_one_that_ptxas_makes_of_them(counted):
    assert counted("runs_of_four")["bank_conflicts"] == 0


def test_strides_show_as_efficiency_and_idle_lanes_as_warp_efficiency(counted, device):
    strided, divergent = counted("array_of_structs"), counted("divergent")
    assert strided["global_load_efficiency"] == pytest.approx(1 / 3)
    assert (strided["global_store_efficiency"], strided["warp_efficiency"]) == (0.5, 1)
    # Lane i has i / 31 of the rounds. Whole warps run the rest, but a GPU's lanes each reach BSYNC alone.
    assert divergent["warp_efficiency"] == pytest.approx(0.489 if device.facts.is_gpu else 0.518, abs=0.01)
    assert "Global loads use 33%" in strided["diagnosis"] and "Global" not in divergent["diagnosis"]


def test_counts_grow_with_the_grid(counted):
    assert counted("gather", "problem.blocks=6")["instructions"] == 3 * counted("gather")["instructions"]


def test_a_kernel_that_works_in_place_still_passes_when_profiled(run_on, device):
    outcome = run_on(device, "experiment=saxpy", "problem.n=1024", "profile=counters", "timing.samples=2")
    assert (outcome.status, outcome.metrics["counters.global_load_efficiency"]) == ("passed", 1)


def test_a_wrong_kernel_is_not_profiled(run_on, host):
    outcome = run_on(host, "experiment=saxpy", "problem.n=64", "profile=counters", "verify.expect.y=x")
    assert outcome.status == "incorrect" and not any(name.startswith("counters.") for name in outcome.metrics)


def test_the_host_passes_with_a_warning_for_what_only_a_gpu_can_tell(run_on, host):
    words = ("experiment=saxpy", "problem.n=64", "timing=none", "profile=all", "profile.metrics=[dram__bytes.sum]")
    outcome = run_on(host, *words)
    assert outcome.status == "passed" and "counters.instructions" in outcome.metrics
    assert [warning.partition(":")[0] for warning in outcome.warnings] == ["profile.metrics", "profile"]


@pytest.mark.gpu
def test_a_spin_of_known_length_has_that_kernel_time_and_its_energy_is_power_times_time(run_on, gpu, write):
    spin = HERE.parents[1] / "kernels" / "measure" / "spin.cu"
    file = write(f"kernel: {{source: '{spin}', entry: spin, grid: 1, block: 1, args: [50000]}}", "spin.yaml")
    found = run_on(gpu, "profile=energy", "profile.window_s=0.5", file=file).metrics
    assert 0.050 <= found["kernel_time_ms"] <= 0.052 < found["time_ms"]
    assert found["energy_j"] == pytest.approx(found["power_w"] * 52e-6, rel=0.1)
