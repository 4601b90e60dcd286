"""Columns that describe themselves, and the baselines' old names."""

import csv
import re
from pathlib import Path

import h5py
import pytest

from pipeline.results.columns import Column, baseline_columns, by_name
from pipeline.results.reader import open_results
from pipeline.results.writer import Recorder

ENERGY = by_name(
    Column("energy_j", "joules", "Energy for one run", better="lower", in_table=True, line="energy"),
    Column("idle", "idle", "The share of it drawn at rest", "share", line="energy", phrase="{} of it, at {own} W"),
)
OLD_FILE = Path(__file__).parent / "data/version1.h5"


@pytest.fixture
def metered(case):
    return lambda joules=2.5, **more: case(metrics={"energy_j": joules, "idle": 0.25, "own": 7}, columns=ENERGY, **more)


def test_a_new_column_is_shown_by_every_command(metered, written, command, tmp_path):
    path = written(record := metered())
    assert re.search(r"time +joules\n.*1\.000 ms +2\.500\n", command("show", path)[1])
    detail = command("show", path, "--case", record.case)[1]
    assert re.search(r"^energy +2\.500 joules, 25\.0% of it, at 7 W$", detail, re.MULTILINE)
    assert re.search(r"energy_j +2\.500 +\(Energy for one run\)\n.*\n +own +7\n", detail)
    assert re.search(r"joules\n.*2\.500 -> 3\.000\n", command("compare", path, written(metered(3.0), name="b.h5"))[1])
    command("export", path, "-o", tmp_path / "cases.md")
    assert "| time | joules |" in (tmp_path / "cases.md").read_text()


def test_a_description_is_stored_once_and_outlives_a_resume_and_a_merge(metered, case, written, command, tmp_path):
    with Recorder(path := tmp_path / "results.h5") as recorder:
        for block in range(3):
            recorder.add(record := metered(block=block))
        assert (tmp_path / "results.h5.journal/cases").read_text().count("Energy for one run") == 1
        with open_results(path) as unfinished:
            assert unfinished.record(record.case) == record
    assert path.read_bytes().count(b"Energy for one run") == 1
    command("merge", written(case(m=1), resume=True), "-o", tmp_path / "all.h5")
    with open_results(tmp_path / "all.h5") as results:
        assert results.record(record.case) == record


def raced(case, name, title, ms=None, status="passed", **more):
    key = f"baselines.{name}"
    metrics = {f"{key}.status": status} | ({f"{key}.time_ms": ms, f"{key}.ratio": ms} if ms else {})
    samples = {"samples_ms": [1.0]} | ({f"{key}.samples_ms": [ms]} if ms else {})
    columns = baseline_columns(name, title)
    return case(metrics=metrics, samples=samples, timing={key: "v2"}, columns=columns, **more)


def test_a_baseline_shows_its_ratio_and_its_status_only_if_that_is_news(case, written, command):
    path = written(raced(case, "eager", "PyTorch", 2.0, m=1), raced(case, "eager", "PyTorch", status="incorrect", m=2))
    assert re.search(r"vs PyTorch\n.* 2\.000x\n", command("show", path, "--where", "m=1")[1])
    assert re.search(r"time +PyTorch\n.* incorrect\n", command("show", path, "--where", "m=2")[1])


def test_the_new_names_of_cublas_are_written_under_the_old_ones_too(case, written, command):
    path = written(record := raced(case, "cublas", "cuBLAS", 2.0))
    with h5py.File(path) as file:
        timing = file["cases"][record.case]["timing"]
        assert (file["summary/cublas_time_ms"][0], file["summary/cublas_ratio"][0]) == (2, 2)
        assert (timing["cublas_samples_ms"][0], timing.attrs["cublas"]) == (2, "v2")
    assert command("show", path, "--where", "cublas_ratio>1")[1].count("2.000x") == 1
    assert command("show", path, "--case", record.case)[1].count("v2") == 1


def test_an_old_file_gets_the_new_names_and_their_descriptions(command, tmp_path):
    command("export", OLD_FILE, "-o", tmp_path / "cases.csv", "--where", "baselines.cublas.ratio>0")
    (row,) = csv.DictReader((tmp_path / "cases.csv").read_text().splitlines())
    assert row["baselines.cublas.time_ms"] == row["cublas_time_ms"] != ""
    assert command("show", OLD_FILE)[1].count("vs cuBLAS") == 1
    with open_results(OLD_FILE) as results:
        samples = results.case(row["case"]).samples
        assert samples["baselines.cublas.samples_ms"].tolist() == samples["cublas_samples_ms"].tolist()
