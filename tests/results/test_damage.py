"""Damaged files, full disks, and file systems without locks."""

import errno
import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
from functools import partial

import h5py
import numpy as np
import pytest

from pipeline.errors import ConfigError, KernelbedError
from pipeline.results.format import source_hash
from pipeline.results.merging import merge
from pipeline.results.reader import open_results
from pipeline.results.record import Verification
from pipeline.results.writer import Recorder

# In a process of its own, since only a signal's default action ends a loop inside HDF5.
ZERO_EACH_PAGE = """
import signal, sys
from pathlib import Path
from unittest.mock import patch
from pipeline import KernelbedError, open_results
from pipeline.results.merging import merge
from pipeline.results.writer import Recorder

def read(path):
    with open_results(path) as results:
        return [(case.record, {name: values.tolist() for name, values in case.tensors.items()}) for case in results]

def merged(path):
    (into := path.with_name("merged.h5")).unlink(missing_ok=True)
    merge([path], into)
    return read(into)

def merged_onto(path):
    (into := path.with_name("merged.h5")).unlink(missing_ok=True)
    with patch("pipeline.results.reader._FEW_CASES", 0):
        merge([path, Path(sys.argv[1])], into)
    return read(into)

def resumed(path):
    with Recorder(path, resume=True) as recorder:
        recorder.absorb(sys.argv[1])
    return read(path)

whole, truth = Path(sys.argv[1]).read_bytes(), read(sys.argv[1])
for start in range(0, len(whole), 4096):
    (path := Path(f"{start}/results.h5")).parent.mkdir()
    path.write_bytes(whole[:start] + bytes(len(whole[start : start + 4096])) + whole[start + 4096 :])
    for use in (read, merged, merged_onto, resumed):
        signal.alarm(30)
        try:
            print("right" if use(path) == truth else f"wrong: {use.__name__} at {start}")
        except KernelbedError as error:
            print("damaged" if "damaged" in str(error) else error)
"""


def test_any_zeroed_page_gives_the_right_answer_or_a_message(case, blob, tmp_path):
    with Recorder(tmp_path / "whole.h5") as recorder:
        for block in range(5):
            record = case(block=block, tensors={"A": blob(recorder, np.arange(600.0) + block)})
            record.outcome.verification["A"] = Verification(True)
            record.config += "# a long line\n" * 250 * block
            recorder.add(record)
    words = [sys.executable, "-c", ZERO_EACH_PAGE, "whole.h5"]
    run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert {"damaged"} <= set(run.stdout.splitlines()) <= {"damaged", "right"}


def test_a_zeroed_page_in_a_long_series_is_noticed(case, written, command):
    path = written(record := case(samples={"samples_ms": np.random.default_rng(0).random(50_000).tolist()}))
    whole = path.read_bytes()
    path.write_bytes(whole[:200_000] + bytes(4096) + whole[204_096:])
    assert "damaged" in command("show", path, "--case", record.case)[1]


def test_a_file_left_open_does_not_spoil_the_exit(case, written):
    code = "import sys, pipeline; results = pipeline.open_results(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", code, written(case())]).returncode == 0


@pytest.fixture
def cut_short(case, blob, tmp_path):
    """A killed run's journal of three cases, with the files of the second one's blobs."""
    with Recorder(tmp_path / "live/results.h5") as recorder:
        records = [case(block=n, source=f"// {n}", tensors={"A": blob(recorder, np.arange(9.0) + n)}) for n in range(3)]
        for record in records:
            recorder.add(record)
        shutil.copytree(recorder.blob_folder, blobs := tmp_path / "results.h5.journal/blobs")
        shutil.copy(tmp_path / "live/results.h5.journal/cases", blobs.parent)
    return records, {"tensor": blobs / records[1].outcome.tensors["A"].blob, "source": blobs / source_hash("// 1")}


@pytest.mark.parametrize("kind", ["tensor", "source"])
@pytest.mark.parametrize("spoil", [partial(os.truncate, length=2), os.unlink], ids=["truncated", "missing"])
def test_a_damaged_blob_costs_only_its_case_which_a_resume_runs_again(cut_short, blob, tmp_path, kind, spoil):
    (first, second, third), files = cut_short
    spoil(files[kind])
    assert list(merge([tmp_path / "results.h5"], tmp_path / "all.h5").row_of) == [first.case, third.case]
    with Recorder(tmp_path / "results.h5", resume=True) as recorder:
        assert list(recorder.finished) == [first.case, third.case]
        blob(recorder, np.arange(9.0) + 1)
        recorder.add(second)
    with open_results(tmp_path / "results.h5") as results:
        assert [case.record for case in results] == [first, third, second]
        assert results.case(second.case).tensors["A"].tolist() == list(range(1, 10))


def test_the_other_cases_are_published_if_a_blob_is_damaged_during_the_run(case, blob, tmp_path):
    with pytest.raises(KernelbedError, match="lacks 1 case"), Recorder(tmp_path / "results.h5") as recorder:
        os.truncate(recorder.blob_folder / (tensor := blob(recorder, np.arange(9.0))).blob, 2)
        recorder.add(case(block=1, tensors={"A": tensor}))
        recorder.add(other := case(block=2))
    with open_results(tmp_path / "results.h5") as results:
        assert ([case.record for case in results], results.unpublished) == ([other], 0)


@pytest.mark.parametrize(("verb", "name"), [("report", "a.html"), ("export", "a.csv"), ("merge", "new.h5")])
def test_a_full_disk_leaves_what_was_there_before(case, written, tmp_path, verb, name):
    path = written(*(case(block=block) for block in range(30)))
    for earlier in ("a.html", "a.csv"):
        (tmp_path / earlier).write_text("earlier")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    run = subprocess.run(
        [sys.executable, "-B", "-m", "pipeline", verb, path, "-o", tmp_path / name],
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1)
    assert "File too large" in run.stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_an_export_keeps_the_link_and_the_mode_of_the_file_that_it_replaces(case, written, command, tmp_path):
    (tmp_path / "real.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    command("export", written(case()), "-o", tmp_path / "link.csv")
    assert "gemm" in (tmp_path / "real.csv").read_text()
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600


def test_ctrl_c_during_a_merge_leaves_nothing(case, written, tmp_path):
    def interrupt(share):
        if share > 0.3 and not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))

    path, sent = written(*(case(block=block) for block in range(100))), []
    with pytest.raises(KeyboardInterrupt):
        merge([path], tmp_path / "all.h5", interrupt)
    assert list(tmp_path.iterdir()) == [path]


# Stands in for NFS with no lock daemon, or Lustre mounted without flock, for HDF5's own calls as well as ours.
NO_LOCKS = '#include <errno.h>\nextern "C" int flock(int, int) { errno = ENOLCK; return -1; }'


def test_hdf5_reads_where_the_file_system_has_no_locks(case, written, tmp_path):
    library = tmp_path / "no_locks.so"
    subprocess.run(["g++", "-shared", "-fPIC", "-xc++", "-", "-o", library], input=NO_LOCKS, text=True, check=True)
    python = partial(subprocess.run, env={**os.environ, "LD_PRELOAD": str(library)}, capture_output=True, text=True)
    path = written(case())
    assert "unable to lock" in python([sys.executable, "-c", f"import h5py; h5py.File({str(path)!r})"]).stderr
    assert "1 passed" in python([sys.executable, "-m", "pipeline", "merge", path, "-o", tmp_path / "all.h5"]).stdout


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_without_locks_a_run_is_recorded_and_resumed_and_a_second_is_refused(
    case, written, tmp_path, monkeypatch, code
):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with Recorder(tmp_path / "results.h5") as recorder:
        with pytest.raises(ConfigError, match="still going"):
            written(case(block=2))
        recorder.add(case(block=1))
    with open_results(written(case(block=3), resume=True)) as results:
        assert results.table["kernel.params.BLOCK"] == [1, 3]


def test_a_lock_is_taken_on_a_descriptor_that_nfs_accepts(case, written, monkeypatch):
    def note(file, operation):
        modes[operation & ~fcntl.LOCK_NB] = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE

    modes = {}
    monkeypatch.setattr(fcntl, "flock", note)
    open_results(written(case())).close()
    assert modes == {fcntl.LOCK_EX: os.O_WRONLY, fcntl.LOCK_SH: os.O_RDONLY}


def test_a_file_that_another_program_is_writing_is_not_called_damaged(case, written, command):
    with h5py.File(path := written(case()), "r+"):
        assert "open for writing" in command("show", path)[1]
