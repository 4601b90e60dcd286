import hashlib

import pytest

from pipeline.cli.main import main
from pipeline.errors import Status
from pipeline.results.blobs import write_blob
from pipeline.results.record import CaseRecord, Outcome
from pipeline.results.writer import Recorder


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@pytest.fixture(scope="session")
def case():
    """Makes a record. As in a real run, its slot follows from its settings, and its id from its source too."""

    def make(m=64, block=1, ms=1.0, status="passed", source="// one", settings=None, metrics=None, **outcome):
        columns = {"device": "Test GPU", "kernel": "gemm", "problem.m": m, "kernel.params.BLOCK": block}
        columns |= {"tensors.A.dtype": "f16", "tensors.A.layout": "row_major", **(settings or {})}
        timed = {} if ms is None else {"time_ms": ms}
        outcome.setdefault("samples", {"samples_ms": [ms * 0.999, ms, ms * 1.001] * 5} if timed else {})
        return CaseRecord(
            case=digest((columns, source)),
            slot=digest(columns),
            config=f"problem:\n  m: {m}\n",
            request="problem:\n  m: ${size}\n",
            columns=columns,
            provenance={"device": columns["device"], "driver": "580.1", "nvrtc": "13.0"},
            sources={"kernels/gemm.cu": source},
            outcome=Outcome(Status(status), metrics=timed | (metrics or {}), **outcome),
        )

    return make


@pytest.fixture
def written(tmp_path):
    """Records cases into a file, and gives its path."""

    def write(*records, name="results.h5", resume=False):
        with Recorder(tmp_path / name, resume) as recorder:
            for record in records:
                recorder.add(record)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def blob():
    def store(recorder, values, dtype="f32"):
        checksum = digest(values.tobytes())
        return write_blob(recorder.blob_folder, checksum, dtype, values.dtype.name, values.shape, lambda: [values])

    return store


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs kernelbed in this process, as into a pipe. Gives its exit status and all that it printed."""
    for name in ("COLUMNS", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)

    def run(*words):
        status = main([str(word) for word in words])
        return status, "".join(capsys.readouterr())

    return run
