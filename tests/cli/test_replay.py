import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline import Status, open_results
from pipeline.cli.main import main
from pipeline.cli.replay import IDENTICAL, REROUNDED, TOLERATED, UNJUDGED, environment_changes, tensor_verdicts
from pipeline.errors import ConfigError
from pipeline.results.record import Outcome, Verification
from pipeline.sweep.rebuild import Rebuilder

SOURCE = """
#include "../common/twice.cuh"
#include "{home}/elsewhere/one.cuh"
#include <offset.cuh>
__global__ void shift(const float* x, float* y) {{ y[threadIdx.x] += twice(x[threadIdx.x]) + kOne + kOffset; }}
"""
EXPERIMENT = """
problem:
  n: 8
  threads: ${problem.n}
tensors:
  x: {dtype: f32, extent: [n], init: {kind: file, path: ../data/x.npy}}
  y: {dtype: f32, extent: [n], role: inout, init: {kind: file, path: ../data/y.npy}}
kernel: {source: shift.cu, entry: shift, include_dirs: [include], grid: 1, block: threads, args: [x, y]}
verify:
  function: ${oc.env:KERNELBED_TEST_HOME}/work/reference.py:shift
timing: none
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The results of an experiment that has since been deleted."""
    home, file = tmp_path_factory.mktemp("home dir"), tmp_path_factory.mktemp("results") / "run.h5"
    for name, text in {
        "work/shift.cu": SOURCE.format(home=home),
        "work/shift.yaml": EXPERIMENT,
        "work/reference.py": "def shift(x, y):\n    return {'y': y + 2 * x + 4}\n",
        "work/include/offset.cuh": "constexpr float kOffset = 3;\n",
        "common/twice.cuh": "__device__ float twice(float x) { return 2 * x; }\n",
        "elsewhere/one.cuh": "constexpr float kOne = 1;\n",
        "data/x.npy": "",
    }.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    np.save(home / "data/x.npy", np.arange(8.0))
    np.save(home / "data/y.npy", np.full(8, 0.5))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELBED_TEST_HOME", str(home))
        assert main([str(home / "work/shift.yaml"), "device=host", f"output.path={file}"]) == 0
    shutil.rmtree(home)
    return file


@pytest.fixture
def record(recorded):
    with open_results(recorded) as results:
        return next(iter(results)).record


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rebuild(recorded, record, scratch, *overrides):
    scratch.mkdir(exist_ok=True)
    with open_results(recorded) as results:
        return Rebuilder(results, scratch, overrides).rebuild(record).config


def verdicts(output):
    return dict(re.findall(r"^  (\w+) +((?:bit|differs|within|not).*)", output, re.M))


def test_a_run_is_replayed_bit_identically_from_the_file_alone(recorded, capsys, tmp_path):
    assert main(["replay", str(recorded)]) == 0
    output = capsys.readouterr().out
    assert verdicts(output) == {"x": IDENTICAL, "y": IDENTICAL}
    assert "Environment: the same" in output
    assert not list(tmp_path.iterdir())


def test_overrides_carry_through_and_changed_tensors_fail_the_replay(recorded, record, capsys):
    words = ["problem.n=4", "tensors.x.init=uniform", "tensors.y.init=uniform", "output.path=again.h5"]
    assert main(["replay", str(recorded), "--case", record.case[:6], *words]) == 1
    assert verdicts(capsys.readouterr().out) == {"x": "differs", "y": "differs (it passes its check)"}
    with open_results("again.h5") as results:
        assert [(case.status, case.row["problem.threads"]) for case in results] == [(Status.PASSED, 4)]


def test_a_data_file_that_was_not_stored_is_found_by_its_checksum(recorded, record, tmp_path):
    unstored = replace(record, outcome=replace(record.outcome, tensors={}))
    np.save(tmp_path / "x.npy", np.arange(8.0) + 1)
    with pytest.raises(ConfigError, match=rf"tensors.x.init.path: .* {record.data_files['../data/x.npy']}"):
        rebuild(recorded, unstored, tmp_path / "scratch")
    np.save(tmp_path / "x.npy", np.arange(8.0))
    assert rebuild(recorded, unstored, tmp_path / "scratch").tensors["x"].init.path == str(tmp_path / "x.npy")


def test_a_case_that_was_never_compiled_is_passed_over(capsys):
    assert main(["experiment=saxpy", "kernel.params.BLOCK=2048", "device=host", "output.path=none.h5"]) == 1
    assert main(["replay", "none.h5"]) == 1
    assert "1 never compiled" in capsys.readouterr().out


@pytest.mark.parametrize("folder", ["/", "../../..", "/a/b"])
def test_no_recorded_path_is_written_outside_the_temporary_folder(recorded, record, folder, tmp_path):
    names = [f"{'../' * 40}{tmp_path}/climbed.cuh", f"{tmp_path}/absolute.cuh", f"/{tmp_path}/slashes.cuh"]
    moved = replace(record, sources=dict.fromkeys(names, "text"), provenance={"folder": folder}, data_files={})
    rebuild(recorded, moved, tmp_path / "scratch")
    assert [path.name for path in tmp_path.iterdir()] == ["scratch"]
    assert len(list(tmp_path.glob("scratch/**/*.cuh"))) == 3


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("../../kernels/examples/a.cu", "kernelbed:examples/a.cu"),
        ("/abs/a.cu", "../../../abs/a.cu"),
        ("link/a.cu", "../real/a.cu"),
    ],
)
def test_a_source_is_rebuilt_where_the_config_looks_for_it(recorded, record, tmp_path, path, name):
    config = f"kernel: {{source: {path}, entry: a, options: [-I/old/conf/include]}}\nstages: [{{_target_: a.b}}]"
    sources = {name: "as it was"}
    shipped = replace(
        record, config=config, request=config, sources=sources, provenance={"folder": "/old/conf/experiment"}
    )
    rebuilt = rebuild(recorded, shipped, tmp_path / "scratch")
    assert (rebuilt.folder / rebuilt.kernel.source).read_text() == "as it was"
    assert rebuilt.kernel.options == [f"-I{rebuilt.folder.parent}/include"]


@pytest.mark.parametrize(
    ("deterministic", "status", "x", "is_tolerated"),
    [
        (False, Status.PASSED, "same", True),
        (True, Status.PASSED, "same", False),
        (False, Status.INCORRECT, "same", False),
        (False, Status.NOT_VERIFIED, "same", False),
        (False, Status.PASSED, "other", False),
    ],
)
def test_only_a_varying_kernel_that_passes_on_the_same_inputs_may_differ(
    record, deterministic, status, x, is_tolerated
):
    def outcome(status, checksums):
        checked = {"y": Verification(True)}
        return Outcome(status, metrics={"deterministic": deterministic}, checksums=checksums, verification=checked)

    old = replace(record, outcome=outcome(Status.PASSED, {"x": "same", "y": "first"}))
    new = replace(record, outcome=outcome(status, {"x": x, "y": "second"}))
    verdict = tensor_verdicts(old, new)["y"]
    assert verdict == TOLERATED if is_tolerated else verdict.startswith("differs")


def test_floats_from_the_host_device_that_compiled_cxx_are_held_to_their_tolerance(capsys):
    """The file is of `experiment=softmax` on that device, whose expf was the C library's."""
    assert main(["replay", str(Path(__file__).parent / "data/cxx_host.h5")]) == 0
    assert verdicts(capsys.readouterr().out) == {"x": IDENTICAL, "y": REROUNDED}


@pytest.mark.parametrize(
    ("provenance", "x", "integers"),
    [
        ({"device": "host", "host_runs": "ptx"}, "same", []),
        ({"device": "NVIDIA H200"}, "same", []),
        ({"device": "host"}, "other", []),
        ({"device": "host"}, "same", ["y"]),
    ],
)
def test_no_other_change_is_put_down_to_that_devices_rounding(record, provenance, x, integers):
    def outcome(**checksums):
        return Outcome(Status.PASSED, checksums=checksums, verification={"y": Verification(True)})

    old = replace(record, provenance=provenance, outcome=outcome(x="same", y="first"))
    assert tensor_verdicts(old, replace(record, outcome=outcome(x=x, y="second")), integers)["y"].startswith("differs")


def test_a_workspace_may_round_anew_as_the_outputs_may(record):
    def outcome(value):
        checksums = {"x": "same", "moments": value, "y": value}
        return Outcome(Status.PASSED, checksums=checksums, verification={"y": Verification(True)})

    old = replace(record, provenance={"device": "host"}, outcome=outcome("first"))
    found = tensor_verdicts(old, replace(record, outcome=outcome("second")), workspace=["moments"])
    assert found == {"x": IDENTICAL, "moments": UNJUDGED, "y": REROUNDED}


def test_a_changed_environment_is_listed(record):
    old = replace(record, provenance={"driver": "580", "folder": "/a"}, sources={"kernelbed:gemm/a.cu": "old"})
    new = replace(record, provenance={"driver": "590", "folder": "/b"}, sources={"kernelbed:gemm/a.cu": "new"})
    driver, source = environment_changes(old, new)
    assert driver == "driver: 580 -> 590" and "gemm/a.cu" in source


def test_a_gemms_inputs_and_exact_outputs_replay_identically_on_the_host(device_kind, capsys):
    problem = ["-m", "problem.m=64", "problem.n=48", "problem.k=32", "seed=1,2", "init=integers", "timing=none"]
    assert main([*problem, f"device={device_kind}", "output.path=gemm.h5", "output.tensors=none"]) == 0
    assert main(["replay", "gemm.h5", "device=host"]) == 0
    output = capsys.readouterr().out
    assert verdicts(output) == dict.fromkeys("ABCD", IDENTICAL)
    assert "2 of 2 cases reproduced" in output
    assert ("-> host" in output) == (device_kind == "cuda")


@pytest.mark.gpu
def test_normal_inputs_made_on_the_gpu_replay_identically_on_the_host(capsys):
    assert main(["problem.m=64", "problem.n=48", "problem.k=256", "device=cuda", "output.path=gemm.h5"]) == 0
    assert main(["replay", "gemm.h5"]) == 0
    main(["replay", "gemm.h5", "device=host"])
    found = verdicts(capsys.readouterr().out)
    assert [found[name] for name in "ABC"] == [IDENTICAL] * 3


@pytest.mark.gpu
def test_a_sum_by_atomics_is_held_to_its_tolerance(tmp_path, capsys):
    (tmp_path / "sum.cu").write_text(
        "__global__ void sum(const float* x, float* y) {"
        " atomicAdd(y + threadIdx.x, x[blockIdx.x * 64 + threadIdx.x]); }"
    )
    (tmp_path / "sum.yaml").write_text(
        "tensors: {x: {dtype: f32, extent: [4096, 64]}, y: {dtype: f32, extent: [64], role: inout}}\n"
        "kernel: {source: sum.cu, entry: sum, grid: 4096, block: 64, args: [x, y]}\n"
        "verify: {expect: {y: y + x.sum(axis=0)}}\n"
    )
    assert main(["sum.yaml", "device=cuda", "output.path=sum.h5"]) == 0
    assert main(["replay", "sum.h5"]) == 0
    assert verdicts(capsys.readouterr().out) == {"x": IDENTICAL, "y": TOLERATED}
