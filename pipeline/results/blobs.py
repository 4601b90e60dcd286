"""Tensors and sources waiting beside the journal, each in a file named by its content."""

import hashlib
import math
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from pipeline.errors import ConfigError
from pipeline.results.format import slabs, source_hash
from pipeline.results.record import StoredTensor
from pipeline.results.whole_files import replacing

_REMEDY = "The run's command with output.resume=true runs its case again."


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


def put_tensor(
    folder: Path, tensor: StoredTensor, chunks: Callable[[], Iterable[np.ndarray]], waits_for_disk: bool = True
) -> None:
    if not has_tensor(folder, tensor):
        value_type = storage_type(tensor.storage)
        pieces = (np.ascontiguousarray(chunk, value_type).view(np.uint8).data for chunk in chunks())
        _write_whole(folder / tensor.blob, pieces, waits_for_disk)


def has_tensor(folder: Path, tensor: StoredTensor) -> bool:
    return _blob_bytes(folder, tensor.blob) == math.prod(tensor.shape) * storage_type(tensor.storage).itemsize


def tensor_slabs(folder: Path, tensor: StoredTensor) -> Iterator[np.ndarray]:
    path, value_type = folder / tensor.blob, storage_type(tensor.storage)
    if not has_tensor(folder, tensor):
        raise ConfigError(f"{path}: this stored tensor is missing or damaged. {_REMEDY}")
    with path.open("rb") as file:
        for _, shape in slabs(tensor.shape):
            yield np.frombuffer(file.read(math.prod(shape) * value_type.itemsize), value_type).reshape(shape)


def put_source(folder: Path, text: str) -> None:
    if not has_source(folder, name := source_hash(text)):
        _write_whole(folder / name, [text.encode(errors="surrogateescape")])


def has_source(folder: Path, name: str) -> bool:
    return _blob_bytes(folder, name) is not None and hashlib.sha256((folder / name).read_bytes()).hexdigest() == name


def source_text(folder: Path, name: str) -> str:
    if not has_source(folder, name):
        raise ConfigError(f"{folder / name}: this stored source is missing or damaged. {_REMEDY}")
    return (folder / name).read_bytes().decode(errors="surrogateescape")


def plain_storage(storage: str) -> str:
    """A type of NumPy's own that holds every value of this one."""
    if storage in ("bfloat16", "float8_e8m0fnu"):
        return "float32"
    return "float16" if storage.startswith(("float8", "float4")) else storage


@cache
def storage_type(storage: str) -> np.dtype:
    import ml_dtypes  # slow to import, and tables need none of it

    if not re.fullmatch(r"(bool|u?int|b?float|complex)\w*", storage):
        raise ConfigError(f"{storage!r} is not a number type, so the results that name it are damaged.")
    return np.dtype(getattr(ml_dtypes, storage, storage))


def _blob_bytes(folder: Path, name: str) -> int | None:
    """None if it is missing."""
    mode = size = 0
    with suppress(OSError, ValueError):
        found = os.lstat(f"{folder}/{name}")  # every case asks several times, and a Path costs more than the call
        mode, size = found.st_mode, found.st_size
    # Names come from files that anyone may have written, so they must not lead out of the folder.
    if not re.fullmatch(r"[0-9a-f]+", name) or stat.S_ISLNK(mode) or folder.is_symlink():
        raise ConfigError(f"{folder}: {name!r} is not one of this folder's blobs, so these results are damaged.")
    return size if stat.S_ISREG(mode) else None


def _write_whole(path: Path, pieces: Iterable[bytes | memoryview], waits_for_disk: bool = True) -> None:
    try:
        with replacing(path, waits_for_disk) as draft, draft.open("wb") as file:
            file.writelines(pieces)
    except OSError as error:
        raise ConfigError(
            f"output.path: cannot write in {path.parent}: {error.strerror}. Finished cases are safe. "
            "Make room, then run again with output.resume=true."
        ) from error
