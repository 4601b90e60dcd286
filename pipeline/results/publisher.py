"""Follows the journal into the draft while the run goes on, so that little is left to do at its end."""

import atexit
import os
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from typing import BinaryIO

from pipeline.results import journal
from pipeline.results.digests import Digest
from pipeline.results.draft import Draft, blaming
from pipeline.results.summary import Summary
from pipeline.results.whole_files import sync

_CATCH_UP_S = 0.25  # how often the journal is synced to the disk and copied into the draft
_IF_DAMAGED = "This run's cases are safe. Restore the file, or move it away, then run again with output.resume=true."


class Publisher:
    def __init__(
        self, staging: journal.Staging, compression: str, earlier: Summary, digests: dict[str, Digest]
    ) -> None:
        self.left_out: dict[str, int] = {}  # cases with a damaged blob, and where they are in the journal
        self._staging = staging
        self._compression = compression
        self._earlier = earlier, digests
        self._published = staging.results if staging.results.exists() else None
        self._ended = threading.Event()
        self._abandoned = False
        # Waited for through a future: a thread whose `join` is cut by Ctrl-C counts as ended while it still runs.
        self._drafted: Future[bool] = Future()
        threading.Thread(target=self._run, name="publisher", daemon=True).start()
        atexit.register(self.abandon)  # killed at exit with h5py's lock in hand, the thread would hang the process

    def finish(self) -> None:
        """Raises what went wrong with the draft. That waits until now, since the journal may still have had room."""
        self._ended.set()
        has_cases = self._drafted.result()
        if not self._published and self._staging.results.exists():
            raise FileExistsError("another program made a file of that name during the run")
        if has_cases:
            if self._published:
                shutil.copymode(self._published, self._staging.draft)
            sync(self._staging.draft)
            self._staging.draft.replace(self._staging.results)
            sync(self._staging.results.parent)

    def abandon(self) -> None:
        self._abandoned = True
        self._ended.set()
        wait([self._drafted])
        atexit.unregister(self.abandon)
        self._staging.draft.unlink(missing_ok=True)

    def _run(self) -> None:
        try:
            with blaming(self._published, _IF_DAMAGED):
                has_cases = self._write_draft()
        except Exception as error:
            with suppress(OSError):
                self._staging.draft.unlink()  # makes room for the journal
            self._drafted.set_exception(error)
        else:
            self._drafted.set_result(has_cases)

    def _write_draft(self) -> bool:
        staging, draft = self._staging, None
        blobs = journal.BlobFolder(staging.blobs)
        with ExitStack() as files:
            for entry in self._follow(files.enter_context(staging.journal.open("rb"))):
                if self._abandoned:
                    return False
                if not (record := blobs.whole_record(entry)):
                    self.left_out[str(entry.row.known["case"])] = entry.offset
                    continue
                if not draft:
                    draft = Draft(staging.draft, self._published, self._compression, *self._earlier)
                    files.callback(draft.close)
                draft.put(record, entry.row, blobs.tensor_slabs)
            if draft and not self._abandoned:
                draft.finish()
        return draft is not None

    def _follow(self, lines: BinaryIO) -> Iterator[journal.Entry]:
        ended = False
        while not ended:
            ended = self._ended.wait(_CATCH_UP_S)
            if os.fstat(lines.fileno()).st_size > lines.tell():
                sync(self._staging.blobs)
                os.fsync(lines.fileno())
                yield from journal.entries(lines, lines.tell())
