"""One new results file from several."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.results.draft import Draft, blaming
from pipeline.results.journal import Staging
from pipeline.results.reader import Results, open_results
from pipeline.results.summary import Summary
from pipeline.results.whole_files import replacing

# Copying a file whole is several times as fast as case by case, but repeats the tensors that an earlier file had too.
_REPEATED_BYTES_A_CASE = 4096


def merge(paths: Sequence[Path], into: Path, progress: Callable[[float], None] = lambda share: None) -> Summary:
    """Where two files have a case, or a case's slot, the later file wins."""
    stopped = threading.Event()

    def advance(files_done: int, share: float) -> None:
        if stopped.is_set():
            raise CancelledError
        progress((files_done + share) / len(paths))

    try:
        _refuse_if_taken(into)
        into.parent.mkdir(parents=True, exist_ok=True)
        # Ctrl-C must not land in the middle of HDF5's writing, and it reaches only the main thread.
        with replacing(into) as path, ThreadPoolExecutor(1) as thread:
            try:
                summary = thread.submit(_write, paths, path, advance).result()
            finally:
                stopped.set()
            _refuse_if_taken(into)
    except OSError as error:
        raise ConfigError(f"-o: cannot write {into}: {error.strerror}. Choose a writable folder with room.") from error
    return summary


def _refuse_if_taken(into: Path) -> None:
    if os.path.lexists(into) or Staging.of(into).journal.exists():
        raise ConfigError(f"-o: {into} already exists, and is never overwritten. Choose another path.")


def _write(paths: Sequence[Path], into: Path, advance: Callable[[int, float], None]) -> Summary:
    with open_results(paths[0]) as first:
        # Copying bytes takes next to no time, but would not notice damage: so a small file goes the long way.
        is_copied = first.is_large and not first.unpublished
        summary, digests = (first.table, first.digests) if is_copied else (Summary(), {})
    base = paths[0] if is_copied else None
    with (
        blaming(base, "Copy it again from where it was made."),
        closing(Draft(into, base, "auto", summary, digests)) as draft,
    ):
        for done, path in list(enumerate(paths))[is_copied:]:
            with open_results(path, checks_blobs=True) as results:
                _add(draft, results, partial(advance, done))
        if not summary:
            raise ConfigError(f"{paths[0]}: there is no case to merge.")
        draft.finish()
    return summary


def _add(draft: Draft, results: Results, advance: Callable[[float], None]) -> None:
    table, file = results.table, results.published
    cases = table.oldest_first()
    if file and not results.unpublished and draft.repeated_bytes(file) <= _REPEATED_BYTES_A_CASE * len(cases):
        draft.put_file(file, table, advance)
        return
    for done, case in enumerate(cases):
        record = results.record(case)
        draft.put(record, table.as_row(case), results.tensor_slabs)
        advance(done / len(cases))
