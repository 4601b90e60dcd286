"""Recording a run: each case goes to the journal at once, and results.h5 is replaced in one step at the end."""

import errno
import fcntl
import os
import shutil
from contextlib import ExitStack, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Self

from pipeline.errors import ConfigError, KernelbedError, Status
from pipeline.results import blobs, journal
from pipeline.results.columns import Column, by_name
from pipeline.results.deferred_errors import write_at
from pipeline.results.digests import Digest
from pipeline.results.publisher import Publisher
from pipeline.results.reader import open_results
from pipeline.results.record import CaseRecord
from pipeline.results.selection import current_rows
from pipeline.results.summary import Summary
from pipeline.results.whole_files import sync
from pipeline.results.wording import counted


class Recorder:
    """A context manager. Leaving it publishes the cases added so far, whatever the reason for leaving."""

    def __init__(self, path: str | os.PathLike[str], resume: bool = False, compression: str = "auto") -> None:
        self.path = Path(path)
        self.finished: dict[str, Status] = {}  # superseded cases are left out: asked for again, they run again
        self._resume = resume
        self._compression = compression
        self._staging = journal.Staging.of(self.path)
        self.blob_folder = self._staging.blobs
        self._source_texts: set[str] = set()
        self._described: dict[str, Column] = {}
        self._length = self._resumed_length = 0
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            try:
                earlier, digests = self._take_over(cleanup)
            except OSError as error:
                raise ConfigError(
                    f"output.path: cannot write {self.path}: {error.strerror}. Choose a file in a writable folder."
                ) from error
            self._publisher = Publisher(self._staging, self._compression, earlier, digests)
            self._resumed_length = self._length
            cleanup.callback(self._publisher.abandon)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            if self._length:
                try:
                    self._publisher.finish()
                except (OSError, RuntimeError, ValueError) as error:  # h5py raises all three for a failed write
                    raise self._cannot_write(error) from error
                self._staging.journal.unlink()
                if lost := [case for case, at in self._publisher.left_out.items() if at >= self._resumed_length]:
                    raise KernelbedError(
                        f"output.path: {self.path} lacks {counted(len(lost), 'case')}, such as {lost[0]}, whose stored "
                        "tensors or sources were damaged during the run. Run again with output.resume=true."
                    )

    def add(self, record: CaseRecord) -> None:
        """On return the case outlives this process. A case that is here already is replaced."""
        for text in record.sources.values():
            if text not in self._source_texts:
                blobs.put_source(self.blob_folder, text)
                self._source_texts.add(text)
        columns = filter(None, map(record.outcome.columns.get, record.outcome.metrics))
        described = [column for column in columns if column != self._described.get(column.name)]
        line = memoryview(journal.encode(record, described))
        try:
            write_at(self._journal.fileno(), line, self._length)
        except OSError as error:
            raise self._cannot_write(error) from error
        self._length += len(line)
        self._described.update(by_name(*described))
        self.finished[record.case] = record.outcome.status

    def absorb(self, path: str | os.PathLike[str]) -> None:
        """Add every case of another results file, with its tensors."""
        with open_results(path, checks_blobs=True) as results:
            for case in results.table.oldest_first():
                record = results.record(case)
                for tensor in record.outcome.stored_tensors():
                    blobs.put_tensor(self.blob_folder, tensor, partial(results.tensor_slabs, tensor))
                self.add(record)

    def _take_over(self, cleanup: ExitStack) -> tuple[Summary, dict[str, Digest]]:
        """Lock the path, and return the cases that it has already."""
        staging, earlier, digests = self._staging, Summary(), {}
        if staging.results.is_dir():
            raise ConfigError(f"output.path: {self.path} is a folder. Name a file, such as {self.path / 'results.h5'}.")
        if staging.results.is_symlink():
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        if staging.results.exists() and not self._resume:
            raise self._taken("already exists")
        if staging.results.exists() and not os.access(staging.results, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        for folder in reversed(list(takewhile(lambda folder: not folder.exists(), staging.results.parents))):
            cleanup.callback(_remove_if_empty, folder)
        cleanup.callback(_remove_if_empty, staging.folder)  # after the lock is closed: NFS keeps an open file's name
        cleanup.enter_context(self._lock())
        cleanup.callback(self._remove_staging)
        self._journal = cleanup.enter_context(os.fdopen(os.open(staging.journal, os.O_RDWR | os.O_CREAT, 0o666), "r+b"))
        if staging.results.exists() or any(journal.entries(self._journal)):
            if not self._resume:
                raise self._taken("already exists" if staging.results.exists() else "has an unfinished run's cases")
            with open_results(self.path, checks_blobs=True) as results:
                digests = results.digests
                earlier, self._length = results.table, results.journal_length if results.unpublished else 0
            cases, statuses = earlier["case"], earlier["status"]
            self.finished = {str(cases[row]): Status(str(statuses[row])) for row in current_rows(earlier)}
        self._journal.truncate(self._length)  # drops a torn last line
        staging.blobs.mkdir(exist_ok=True)
        for leftover in (staging.draft, *staging.blobs.glob("*.draft")):
            leftover.unlink(missing_ok=True)
        sync(staging.folder)
        sync(staging.folder.parent)
        return earlier, digests

    def _lock(self) -> BinaryIO:
        while True:
            self._staging.folder.mkdir(parents=True, exist_ok=True)
            with ExitStack() as attempt, suppress(FileNotFoundError):
                lock = attempt.enter_context(self._staging.lock.open("ab"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise ConfigError(
                        f"output.path: another run is writing {self.path}. Wait for it to end, or choose another path."
                    ) from None
                except OSError:  # NFS and Lustre may have no locks
                    self._claim_without_lock()
                # A run that ended meanwhile has removed the file that this lock is on.
                if os.path.samestat(os.fstat(lock.fileno()), self._staging.lock.stat()):
                    attempt.pop_all()
                    return lock

    def _claim_without_lock(self) -> None:
        """Only one run can make a folder. Whether that run has since died, only the user can tell."""
        try:
            self._staging.blobs.mkdir(exist_ok=self._resume)
        except FileExistsError:
            raise self._taken("belongs to a run that is still going, or was cut short") from None

    def _remove_staging(self) -> None:
        staging = self._staging
        if staging.journal.exists() and staging.journal.stat().st_size:
            return
        shutil.rmtree(staging.blobs, ignore_errors=True)
        for path in (staging.journal, staging.draft, staging.lock):  # the lock last: it lets the next run in
            path.unlink(missing_ok=True)

    def _taken(self, cause: str) -> ConfigError:
        return ConfigError(
            f"output.path: {self.path} {cause}, and is never overwritten. Choose another path, or add "
            "output.resume=true to continue it."
        )

    def _cannot_write(self, error: Exception) -> KernelbedError:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        return KernelbedError(
            f"output.path: cannot write {self.path}: {cause}. The finished cases are safe, and `kernelbed show` reads "
            "them. Fix the cause, then run again with output.resume=true."
        )


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
