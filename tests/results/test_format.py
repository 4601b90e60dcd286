"""The layout, as plain h5py sees it."""

import math
import subprocess
import sys
import tracemalloc
from urllib.parse import unquote

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.results import format as layout
from pipeline.results.blobs import write_blob
from pipeline.results.reader import open_results
from pipeline.results.record import Verification
from pipeline.results.writer import Recorder
from pipeline.tensor.dtypes import DTYPES


def test_a_case_has_the_documented_layout(case, written):
    check = Verification(False, 3, 0.5, 0.25, parts={"normal": Verification(False, 3, 0.5, 0.25)})
    record = case(status="incorrect", message="3 differ", checksums={"D": "ab"}, verification={"D": check})
    with h5py.File(written(record)) as file:
        assert dict(file.attrs) == {"format": "kernelbed", "format_version": 1}
        group = file["cases"][record.case]
        assert dict(group.attrs) == {"status": "incorrect", "message": "3 differ", **record.provenance}
        assert group["config"].asstr()[()] == "problem:\n  m: 64\n"
        assert group["request"].asstr()[()] == "problem:\n  m: ${size}\n"
        assert file["sources"][group["sources"].attrs["kernels/gemm.cu"]].asstr()[()] == "// one"
        assert dict(group["checksums"].attrs) == {"D": "ab"}
        assert group["timing/samples_ms"][:].tolist() == [0.999, 1, 1.001] * 5
        for path in ("verification/D", "verification/D/normal"):
            expected = {"passed": False, "mismatches": 3, "max_abs_error": 0.5, "max_rel_error": 0.25}
            assert dict(group[path].attrs) == expected


def test_the_summary_has_its_columns_even_when_nothing_was_measured(case, written):
    with h5py.File(written(case(ms=None, status="compile_error"))) as file:
        summary = file["summary"]
        for name in ("time_ms", "time_ms_low", "time_ms_high", "tflops", "gbps", "cublas_time_ms", "max_abs_error"):
            assert math.isnan(summary[name][0])
        texts = [summary[name].asstr()[0] for name in ("status", "message", "device", "kernel")]
        assert texts == ["compile_error", "", "Test GPU", "gemm"]
        assert summary["problem.m"].dtype == np.int64


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None, 3], [1, math.nan, 3]),
        ([1, 0.5], [1, 0.5]),
        ([True, False], [True, False]),
        ([8, "auto", None, True], [b"8", b"auto", b"", b"true"]),
        ([2**63 - 1, 1], [2**63 - 1, 1]),
        ([2**64 - 1, 1], [b"18446744073709551615", b"1"]),
        ([2**53 + 1, None], [b"9007199254740993", b""]),
    ],
)
def test_a_column_takes_a_type_that_loses_no_value_even_across_a_resume(case, written, values, expected):
    for block, value in enumerate(values):
        path = written(case(block=block, settings={} if value is None else {"seed": value}), resume=True)
    with h5py.File(path) as file:
        np.testing.assert_equal(file["summary/seed"][:].tolist(), expected)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_every_value_of_every_type_reads_back_true(case, blob, tmp_path, compression):
    arrays = {}
    for name, dtype in DTYPES.items():
        size = dtype.numpy.itemsize
        bits = np.arange(256**size, dtype=f"u{size}") if size <= 2 else np.random.default_rng(0).bytes(4096)
        arrays[name] = np.frombuffer(bits, dtype.numpy).reshape(2, 4, -1)
    with Recorder(tmp_path / "r.h5", compression=compression) as recorder:
        record = case(tensors={name: blob(recorder, values, name) for name, values in arrays.items()})
        recorder.add(record)
    with h5py.File(tmp_path / "r.h5") as file, open_results(tmp_path / "r.h5") as results, np.errstate(all="ignore"):
        for name, values in arrays.items():
            dataset = file["cases"][record.case]["tensors"][name]
            assert dataset.attrs["dtype"] == name
            assert dataset.dtype.kind in "biufc"
            assert dataset.compression == (None if compression == "none" else "gzip")
            np.testing.assert_array_equal(dataset[:], values.astype(dataset.dtype), name)
            np.testing.assert_array_equal(results.case(record.case).tensors[name], dataset[:], name, strict=True)


def test_bf16_needs_nothing_but_h5py_and_takes_two_bytes(case, blob, tmp_path):
    with Recorder(tmp_path / "r.h5") as recorder:
        recorder.add(record := case(tensors={"A": blob(recorder, np.array([1.5, -(2.0**100)], ml_dtypes.bfloat16))}))
    code = f"import h5py; A = h5py.File('r.h5')['cases/{record.case}/tensors/A']; print(*A, A.id.get_storage_size())"
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert list(map(np.float32, printed.stdout.split())) == [1.5, -(2.0**100), 4]


def test_a_tensor_shared_by_cases_is_stored_once_even_across_a_resume(case, blob, tmp_path):
    values, path = np.random.default_rng(0).random(250_000, np.float32), tmp_path / "r.h5"
    for run in range(2):
        with Recorder(path, resume=True) as recorder:
            for block in range(5):
                recorder.add(
                    case(run, block, tensors={"A": blob(recorder, values), f"B{block}": blob(recorder, values)})
                )
    assert values.nbytes < path.stat().st_size < 1.2 * values.nbytes


def test_a_blob_that_is_there_is_not_downloaded_again(tmp_path):
    first = write_blob(tmp_path, "sum", "s8", "int8", (2,), lambda: [np.ones(2, np.int8)])
    assert write_blob(tmp_path, "sum", "s8", "int8", (2,), lambda: pytest.fail("downloaded twice")) == first


def test_auto_compresses_only_what_shrinks_cheaply(case, blob, tmp_path):
    arrays = {"identity": np.eye(512, dtype=np.float32), "noise": np.random.default_rng(0).random((512, 512))}
    with Recorder(tmp_path / "r.h5") as recorder:
        recorder.add(record := case(tensors={name: blob(recorder, values) for name, values in arrays.items()}))
    with h5py.File(tmp_path / "r.h5") as file:
        tensors = file["cases"][record.case]["tensors"]
        assert (tensors["identity"].compression, tensors["noise"].compression) == ("gzip", None)
        np.testing.assert_array_equal(tensors["identity"][:], arrays["identity"])


def test_a_large_tensor_is_streamed(case, tmp_path):
    rows, columns = 30, 1_100_003

    def chunks():
        return (np.full(columns, row, np.float32) for row in range(rows))

    tracemalloc.start()
    with Recorder(tmp_path / "r.h5", compression="none") as recorder:
        stored = write_blob(recorder.blob_folder, "sum", "f32", "float32", (rows, columns), chunks)
        recorder.add(record := case(tensors={"A": stored}))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < rows * columns * 4 / 5
    with h5py.File(tmp_path / "r.h5") as file:
        assert file["cases"][record.case]["tensors/A"][:, [0, -1]].tolist() == [[row, row] for row in range(rows)]


@given(st.lists(st.integers(1, 7), min_size=1, max_size=4), st.integers(1, 60))
def test_slabs_cover_a_tensor_once_in_c_order(shape, limit):
    indices = np.arange(math.prod(shape)).reshape(shape)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "SLAB_ELEMENTS", limit)
        pieces = [
            indices[tuple(slice(first, first + size) for first, size in zip(start, sizes, strict=True))].ravel()
            for start, sizes in layout.slabs(tuple(shape))
        ]
    assert max(map(len, pieces)) <= limit
    assert np.concatenate(pieces).tolist() == list(range(indices.size))


@pytest.mark.parametrize("name", ["a/b", "/cases", ".", "..", "50%2F", "<script>", "\N{GREEK SMALL LETTER ALPHA}"])
def test_a_users_name_is_one_step_of_a_path(case, blob, tmp_path, name):
    with Recorder(tmp_path / "r.h5") as recorder:
        tensors = {name: blob(recorder, np.ones(2, np.float32))}
        checks = {name: Verification(False, parts={name: Verification(False)}, tensors=tensors)}
        settings = {"kernel": name, f"problem.{name}": 1}
        recorder.add(record := case(settings=settings, tensors=tensors, checksums={name: "0"}, verification=checks))
    with h5py.File(tmp_path / "r.h5") as file:
        assert [unquote(step) for step in file["cases"][record.case]["tensors"]] == [name]
        assert all(isinstance(column, h5py.Dataset) for column in file["summary"].values())
        assert file["summary/kernel"].asstr()[0] == name
    with open_results(tmp_path / "r.h5") as results:
        assert results.record(record.case) == record


def test_bytes_that_hdf5_strings_cannot_hold_are_spelled_out_but_kept_in_a_source(case, written):
    record = case(status="compile_error", message="a\0b \udce9", source="// caf\udce9\r\n\0end")
    with open_results(written(record)) as results:
        assert results.case(record.case).message == r"a\0b \udce9"
        assert results.case(record.case).sources == record.sources
