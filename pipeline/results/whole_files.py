"""Writing a file so that a crash or a full disk leaves either all of it or what was there before."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, waits_for_disk: bool = True) -> Iterator[Path]:
    """Gives a path to write, whose file takes the place of `path` if the block ends well."""
    path = Path(os.path.realpath(path))
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")  # several processes may write one path at once
    try:
        yield draft
        if waits_for_disk:
            sync(draft)
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
