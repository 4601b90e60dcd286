"""Tensors and sources waiting beside the journal, each in a file named by its content."""

import hashlib
import math
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pipeline.errors import ConfigError
from pipeline.results.format import slabs, source_hash
from pipeline.results.record import StoredTensor


def write_blob(
    folder: Path,
    checksum: str,
    dtype: str,
    storage: str,
    shape: Sequence[int],
    chunks: Callable[[], Iterable[np.ndarray]],
) -> StoredTensor:
    """Keep a tensor's logical values, given in C order. `chunks` is not called when they are there already."""
    shape = tuple(int(size) for size in shape)
    name = hashlib.sha256(f"{checksum} {dtype} {shape}".encode()).hexdigest()[:32]
    tensor = StoredTensor(name, dtype, storage, shape)
    put_tensor(folder, tensor, chunks)
    return tensor


def put_tensor(folder: Path, tensor: StoredTensor, chunks: Callable[[], Iterable[np.ndarray]]) -> None:
    path = _blob_path(folder, tensor.blob)
    if not path.exists():
        value_type = storage_type(tensor.storage)
        _write_whole(path, (np.ascontiguousarray(chunk, value_type).view(np.uint8).data for chunk in chunks()))


def tensor_slabs(folder: Path, tensor: StoredTensor) -> Iterator[np.ndarray]:
    path, value_type = _blob_path(folder, tensor.blob), storage_type(tensor.storage)
    if not path.is_file() or path.stat().st_size != math.prod(tensor.shape) * value_type.itemsize:
        raise ConfigError(f"{path}: this stored tensor is missing or damaged. Run its case again, into a new file.")
    with path.open("rb") as file:
        for _, shape in slabs(tensor.shape):
            yield np.frombuffer(file.read(math.prod(shape) * value_type.itemsize), value_type).reshape(shape)


def put_source(folder: Path, text: str) -> None:
    path = folder / source_hash(text)
    if not path.exists():
        _write_whole(path, [text.encode(errors="surrogateescape")])


def source_text(folder: Path, name: str) -> str:
    path = _blob_path(folder, name)
    if not path.is_file():
        raise ConfigError(f"{path}: this stored source is missing. Run its case again, into a new file.")
    return path.read_bytes().decode(errors="surrogateescape")


def storage_type(storage: str) -> np.dtype:
    import ml_dtypes  # slow to import, and tables need none of it

    if not re.fullmatch(r"(bool|u?int|b?float|complex)\w*", storage):
        raise ConfigError(f"{storage!r} is not a number type, so the results that name it are damaged.")
    return np.dtype(getattr(ml_dtypes, storage, storage))


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _blob_path(folder: Path, name: str) -> Path:
    # Names come from files that anyone may have written, so they must not lead out of the folder.
    if not re.fullmatch(r"[0-9a-f]+", name) or (folder / name).is_symlink() or folder.is_symlink():
        raise ConfigError(f"{folder}: {name!r} is not one of this folder's blobs, so these results are damaged.")
    return folder / name


def _write_whole(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")  # several workers may store one tensor at once
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise ConfigError(
            f"output.path: cannot write in {path.parent}: {error.strerror}. Finished cases are safe. "
            "Make room, then run again with output.resume=true."
        ) from error
    finally:
        draft.unlink(missing_ok=True)
