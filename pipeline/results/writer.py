"""Recording a run: each case goes to the journal at once, and results.h5 is replaced in one step at the end."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Self

from pipeline.errors import ConfigError, KernelbedError, Status
from pipeline.results import blobs, journal
from pipeline.results.columns import Column, by_name
from pipeline.results.cushion import write_at
from pipeline.results.publisher import Publisher
from pipeline.results.reader import open_results
from pipeline.results.record import CaseRecord, StoredTensor, Verification
from pipeline.results.selection import current_rows
from pipeline.results.summary import Summary


class Recorder:
    """A context manager. Leaving it publishes the cases added so far, whatever the reason for leaving."""

    def __init__(
        self, path: str | os.PathLike[str], resume: bool = False, compression: str = "auto", is_run: bool = True
    ) -> None:
        self.path = Path(path)
        self.finished: dict[str, Status] = {}  # superseded cases are left out: asked for again, they run again
        self._resume = resume
        self._compression = compression
        self._is_run = is_run  # else a merge, which cannot be resumed
        self._key = "output.path" if is_run else "-o"
        self._staging = journal.Staging.of(self.path)
        self.blob_folder = self._staging.blobs
        self._source_texts: set[str] = set()
        self._described: dict[str, Column] = {}
        self._length = 0
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            try:
                earlier = self._take_over(cleanup)
            except OSError as error:
                raise ConfigError(
                    f"{self._key}: cannot write {self.path}: {error.strerror}. Choose a file in a writable folder."
                ) from error
            self._publisher = Publisher(self._staging, self._compression, earlier)
            cleanup.callback(self._publisher.abandon)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            if self._length:
                try:
                    self._publisher.finish()
                except (OSError, RuntimeError, ValueError) as error:  # h5py raises all three for a failed write
                    if not self._is_run:
                        self.discard()
                    raise self._cannot_write(error) from error
                self._staging.journal.unlink()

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
        with open_results(path) as results:
            superseded = results.table["superseded"]
            for case, _ in sorted(results.table.row_of.items(), key=lambda item: not superseded[item[1]]):
                record = results.record(case)
                for tensor in (*record.outcome.tensors.values(), *_tensors_in(record.outcome.verification)):
                    blobs.put_tensor(self.blob_folder, tensor, partial(results.tensor_slabs, tensor))
                self.add(record)

    def discard(self) -> None:
        """Forget the journal, so that leaving publishes nothing."""
        self._publisher.abandon()
        self._journal.truncate(0)
        self._length = 0

    def _take_over(self, cleanup: ExitStack) -> Summary:
        """Lock the path, and return the cases that it has already."""
        staging, earlier = self._staging, Summary()
        if staging.results.is_dir():
            raise ConfigError(f"{self._key}: {self.path} is a folder. Name a file, such as {self.path / 'results.h5'}.")
        if staging.results.is_symlink():
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        if staging.results.exists() and not self._resume:
            raise self._taken("already exists")
        if staging.results.exists() and not os.access(staging.results, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        for folder in reversed(list(takewhile(lambda folder: not folder.exists(), staging.results.parents))):
            cleanup.callback(_remove_if_empty, folder)
        cleanup.enter_context(self._lock())
        cleanup.callback(self._remove_staging)
        self._journal = cleanup.enter_context(os.fdopen(os.open(staging.journal, os.O_RDWR | os.O_CREAT, 0o666), "r+b"))
        if staging.results.exists() or any(journal.entries(self._journal)):
            if not self._resume:
                raise self._taken("already exists" if staging.results.exists() else "has an unfinished run's cases")
            with open_results(self.path) as results:
                earlier, self._length = results.table, results.journal_length if results.unpublished else 0
            cases, statuses = earlier["case"], earlier["status"]
            self.finished = {str(cases[row]): Status(str(statuses[row])) for row in current_rows(earlier)}
        self._journal.truncate(self._length)  # drops a torn last line
        staging.blobs.mkdir(exist_ok=True)
        for leftover in (staging.draft, *staging.blobs.glob("*.draft")):
            leftover.unlink(missing_ok=True)
        blobs.sync(staging.folder)
        blobs.sync(staging.folder.parent)
        return earlier

    def _lock(self) -> BinaryIO:
        while True:
            self._staging.folder.mkdir(parents=True, exist_ok=True)
            with ExitStack() as attempt, suppress(FileNotFoundError):
                lock = attempt.enter_context(self._staging.lock.open("ab"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise ConfigError(
                        f"{self._key}: another run is writing {self.path}. Wait for it to end, or choose another path."
                    ) from None
                # A run that ended meanwhile has removed the file that this lock is on.
                if os.path.samestat(os.fstat(lock.fileno()), self._staging.lock.stat()):
                    attempt.pop_all()
                    return lock

    def _remove_staging(self) -> None:
        staging = self._staging
        if staging.journal.exists() and staging.journal.stat().st_size:
            return
        shutil.rmtree(staging.blobs, ignore_errors=True)
        for path in (staging.journal, staging.draft, staging.lock):  # the lock last: it lets the next run in
            path.unlink(missing_ok=True)
        _remove_if_empty(staging.folder)

    def _taken(self, cause: str) -> ConfigError:
        remedy = ", or add output.resume=true to continue it" if self._is_run else ""
        return ConfigError(f"{self._key}: {self.path} {cause}, and is never overwritten. Choose another path{remedy}.")

    def _cannot_write(self, error: Exception) -> KernelbedError:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        remedy = (
            "The finished cases are safe, and `kernelbed show` reads them. Fix the cause, then run again with "
            "output.resume=true."
        )
        return KernelbedError(
            f"{self._key}: cannot write {self.path}: {cause}. {remedy if self._is_run else ''}".rstrip()
        )


def merge(paths: Iterable[str | os.PathLike[str]], into: str | os.PathLike[str]) -> None:
    """Write one new file with the cases of all. Where two have a case, or a case's slot, the later file wins."""
    with Recorder(into, is_run=False) as recorder:
        try:
            for path in paths:
                recorder.absorb(path)
        except BaseException:
            recorder.discard()  # half a merge would look like a whole one
            raise


def _tensors_in(checks: Mapping[str, Verification]) -> Iterator[StoredTensor]:
    for check in checks.values():
        yield from check.tensors.values()
        yield from _tensors_in(check.parts)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
