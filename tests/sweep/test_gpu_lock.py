import errno
import fcntl
import os
import stat
import threading
from pathlib import Path
from uuid import uuid4

import pytest

from pipeline.errors import KernelbedError
from pipeline.sweep.gpu_lock import GpuLock


@pytest.mark.parametrize(
    ("first_alone", "second_alone", "overlaps"),
    [(True, True, False), (True, False, False), (False, True, False), (False, False, True)],
)
def test_only_untimed_cases_share_a_gpu(tmp_path, monkeypatch, first_alone, second_alone, overlaps):
    monkeypatch.setenv("KERNELBED_LOCKS", str(tmp_path))
    entered = threading.Event()

    def second():
        with GpuLock("card").held(second_alone):
            entered.set()

    with GpuLock("card").held(first_alone):
        threading.Thread(target=second, daemon=True).start()
        assert entered.wait(30 if overlaps else 0.2) == overlaps
    assert entered.wait(30)


def test_jobs_with_different_temporary_folders_take_the_same_lock(monkeypatch):
    monkeypatch.delenv("KERNELBED_LOCKS", raising=False)
    monkeypatch.setattr("tempfile.tempdir", "/scratch/job-1")
    monkeypatch.setenv("TMPDIR", "/scratch/job-1")
    with GpuLock(card := uuid4().hex).held(alone=True):
        files = list(Path("/tmp").glob(f"*{card}*"))
    modes = [stat.S_IMODE(file.stat().st_mode) for file in files]
    for file in files:
        file.unlink()
    assert modes == [0o666, 0o666]


def test_the_lock_works_where_an_exclusive_one_needs_a_writable_file(tmp_path, monkeypatch):
    granted = []

    def as_on_nfs(descriptor, kind):
        if kind == fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        granted.append(kind)

    monkeypatch.setenv("KERNELBED_LOCKS", str(tmp_path))
    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    with GpuLock("card").held(alone=True):
        assert granted == [fcntl.LOCK_EX, fcntl.LOCK_EX]


def test_a_lock_that_cannot_be_taken_names_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELBED_LOCKS", str(tmp_path / "absent"))
    with pytest.raises(KernelbedError, match="Set KERNELBED_LOCKS"), GpuLock("card").held(alone=True):
        pass
