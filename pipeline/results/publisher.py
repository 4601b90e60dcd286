"""Follows the journal into the draft while the run goes on, so that little is left to do at its end."""

import atexit
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from typing import BinaryIO

from pipeline.results import blobs, journal
from pipeline.results.draft import Draft
from pipeline.results.summary import Summary

_CATCH_UP_S = 0.25  # how often the journal is synced to the disk and copied into the draft


class Publisher:
    def __init__(self, staging: journal.Staging, compression: str, earlier: Summary) -> None:
        self._staging = staging
        self._compression = compression
        self._summary = earlier
        self._published = staging.results if staging.results.exists() else None
        self._ended = threading.Event()
        self._abandoned = False
        # Waited for through a future: a thread whose `join` is cut by Ctrl-C counts as ended while it still runs.
        self._drafted: Future[None] = Future()
        threading.Thread(target=self._run, name="publisher", daemon=True).start()
        atexit.register(self.abandon)  # killed at exit with h5py's lock in hand, the thread would hang the process

    def finish(self) -> None:
        """Raises what went wrong with the draft. That waits until now, since the journal may still have had room."""
        self._ended.set()
        self._drafted.result()
        if not self._published and self._staging.results.exists():
            raise FileExistsError("another program made a file of that name during the run")
        blobs.sync(self._staging.draft)
        self._staging.draft.replace(self._staging.results)
        blobs.sync(self._staging.results.parent)

    def abandon(self) -> None:
        self._abandoned = True
        self._ended.set()
        wait([self._drafted])
        atexit.unregister(self.abandon)
        self._staging.draft.unlink(missing_ok=True)

    def _run(self) -> None:
        try:
            self._write_draft()
        except Exception as error:
            with suppress(OSError):
                self._staging.draft.unlink()  # makes room for the journal
            self._drafted.set_exception(error)
        else:
            self._drafted.set_result(None)

    def _write_draft(self) -> None:
        staging, draft = self._staging, None
        source_text = lru_cache(maxsize=1024)(partial(blobs.source_text, staging.blobs))
        with ExitStack() as files:
            for entry in self._follow(files.enter_context(staging.journal.open("rb"))):
                if self._abandoned:
                    return
                if not draft:
                    slabs = partial(blobs.tensor_slabs, staging.blobs)
                    draft = Draft(staging.draft, self._published, slabs, self._compression)
                    files.callback(draft.close)
                draft.put(entry.record(source_text, {}))
                self._summary.put(entry.row)
            if draft and not self._abandoned:
                draft.put_summary(self._summary)

    def _follow(self, lines: BinaryIO) -> Iterator[journal.Entry]:
        ended = False
        while not ended:
            ended = self._ended.wait(_CATCH_UP_S)
            if os.fstat(lines.fileno()).st_size > lines.tell():
                blobs.sync(self._staging.blobs)
                os.fsync(lines.fileno())
                yield from journal.entries(lines, lines.tell())
