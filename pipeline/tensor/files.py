"""Tensor values in a .npy file or an HDF5 dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import ConfigError, suggestion

CHUNK_ELEMENTS = 1 << 20  # 16 MiB of the widest type


def read_array(path: Path, dataset: str | None, shape: tuple[int, ...], key: str) -> np.ndarray:
    """`key` starts any message, and so should name the tensor."""
    with open_array(path, dataset, shape, key) as array:
        return np.array(array[...]).reshape(shape)


@contextmanager
def open_array(path: Path, dataset: str | None, shape: tuple[int, ...], key: str) -> Iterator[Any]:
    """An array of numbers of this shape, read only as it is sliced."""
    try:
        with _open(path, dataset, key) as array:
            if array.dtype.kind not in "biufc":
                raise ConfigError(
                    f"{key}: {path} holds values of type {array.dtype}, not numbers. Save them as one of NumPy's own "
                    "types, such as float32: they are converted to the tensor's."
                )
            if array.shape != shape and (array.shape, shape) != ((), (1,)):
                raise ConfigError(
                    f"{key}: {path} holds an array of shape {list(array.shape or ())}, and the tensor's shape is "
                    f"{list(shape)}. Change the extent, or reshape the data."
                )
            yield array if array.shape else np.reshape(array[()], 1)
    except OSError as error:
        raise ConfigError(f"{key}: cannot read {path}: {error.strerror or error}.") from None


def flat_chunks(array: Any, start: tuple[int, ...] = ()) -> Iterator[np.ndarray]:
    """An array's values in C order, at most CHUNK_ELEMENTS at a time."""
    length, *inner = array.shape[len(start) :]
    if prod(inner) > CHUNK_ELEMENTS:
        for position in range(length):
            yield from flat_chunks(array, (*start, position))
    elif prod(inner):
        rows = CHUNK_ELEMENTS // prod(inner)
        for position in range(0, length, rows):
            yield np.asarray(array[(*start, slice(position, position + rows))]).reshape(-1)


@contextmanager
def _open(path: Path, dataset: str | None, key: str) -> Iterator[Any]:
    if path.suffix.lower() == ".npy":
        if dataset:
            raise ConfigError(f"{key}: {path} is a .npy file, which has no datasets. Leave `dataset` out.")
        yield _map_npy(path, key)
        return

    import h5py

    path.stat()  # a missing file is reported as that, and not as one of another format
    if not h5py.is_hdf5(path):
        raise ConfigError(f"{key}: {path} is neither a .npy file nor an HDF5 file. Save the data with numpy.save.")
    with h5py.File(path, "r") as file:
        found = file.get(dataset) if dataset else None
        if not isinstance(found, h5py.Dataset):
            names: list[str] = []
            file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
            if dataset or len(names) != 1:
                cause = f"has no dataset {dataset!r}" if dataset else f"has {len(names)} datasets, so set `dataset`"
                raise ConfigError(f"{key}: {path} {cause}. {suggestion(dataset or '', names[:50])}")
            found = file[names[0]]
        yield found


def _map_npy(path: Path, key: str) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ConfigError(f"{key}: {path} is not a whole .npy file of numbers ({error}). Save it again.") from None
