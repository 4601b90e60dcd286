"""data/version1.h5 was written by real runs, and must never be written again: every later kernelbed has to read it.

It holds an SGEMM on an H100; the same after an edit that skips C's last column; and a copy kernel on the host device,
beside sequences of four other types.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline import open_results

FIXTURE = Path(__file__).parent / "data/version1.h5"


@pytest.fixture
def results():
    with open_results(FIXTURE) as results:
        yield results


def test_its_summary_and_samples_are_read(results):
    assert results.columns["status"].tolist() == ["passed", "incorrect", "passed"]
    assert results.columns["superseded"].tolist() == [True, False, False]
    timed = results.case("80d57235")
    assert timed.provenance["device"] == "NVIDIA H100 80GB HBM3"
    assert np.median(timed.samples["samples_ms"]) == timed.row["time_ms"]
    assert np.median(timed.samples["cublas_samples_ms"]) == timed.row["cublas_time_ms"]


def test_its_stored_product_is_the_product_of_its_stored_inputs(results):
    case = results.case("80d57235")
    alpha, beta = (case.config["problem"][name] for name in ("alpha", "beta"))
    initial = results.tensor(case.verification["C"].tensors["initial"])
    product = case.tensors["A"].astype(float) @ case.tensors["B"]
    np.testing.assert_allclose(case.tensors["C"], alpha * product + beta * initial, atol=1e-5)


def test_its_failure_lies_in_the_last_column(results):
    case = results.case("f5ceabf6")
    failed = case.verification["C"].parts["exact"]
    differs = results.tensor(failed.tensors["expected"]) != results.tensor(failed.tensors["computed"])
    assert set(np.nonzero(differs)[1]) == {19}
    assert failed.error_map == differs.astype(int).tolist()
    assert "c < n - 1" in case.sources["sgemm.cu"]


def test_its_narrow_and_complex_tensors_have_their_values(results):
    tensors = results.case("9411a1ef").tensors
    assert tensors["brain"].tolist() == [[-1, -0.5, 0], [0.5, 1, 1.5]]
    assert tensors["byte"].tolist() == [384, 416, 448]
    assert tensors["nibble"].tolist() == [-8, -7, -6, -5]
    assert tensors["pair"].tolist() == [2 + 0j, 2 + 0j]


def test_every_command_takes_it(command, tmp_path):
    assert "1 passed, 1 incorrect, 1 superseded" in command("show", FIXTURE)[1]
    assert "only the last column" in command("show", FIXTURE, "--case", "f5ceabf6")[1]
    assert command("merge", FIXTURE, "-o", tmp_path / "merged.h5")[0] == 0
    assert "1 same, 1 untimed" in command("compare", FIXTURE, tmp_path / "merged.h5")[1]
    assert command("export", FIXTURE, "-o", tmp_path / "cases.csv")[0] == 0
    assert command("report", FIXTURE, "-o", tmp_path / "page.html")[0] == 0


def test_it_can_be_resumed(results, case, written, tmp_path):
    shutil.copyfile(FIXTURE, tmp_path / "results.h5")
    with open_results(written(case(), resume=True)) as resumed:
        assert [found.record for found in resumed] == [*(found.record for found in results), case()]
