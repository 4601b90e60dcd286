"""HDF5 groups, attributes and datasets through h5py's low-level calls, which cost a fifth of the usual ones."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5o, h5p, h5s, h5t

from pipeline.results.blobs import plain_storage, storage_type
from pipeline.results.format import link_name, slab_shape, slabs
from pipeline.results.record import StoredTensor

TEXT = h5py.string_dtype()
_SCALAR = h5s.create(h5s.SCALAR)
_INT64 = range(-(2**63), 2**63)
_SMALL_BYTES = 60_000  # a header holds 64 KiB
_STRING_BYTES = 16  # its length and its place in a heap
_CHUNK_ELEMENTS = 1 << 16
_PROBE_BYTES = 1 << 14
_SMALLEST_WORTH_COMPRESSING = 1 << 18
_CHEAP_COMPRESSION = 16  # gzip is fast only on data that it shrinks about this many times

_UTF8_LINKS = h5p.create(h5p.LINK_CREATE)
_UTF8_LINKS.set_char_encoding(h5t.CSET_UTF8)
_GROUPS = h5p.create(h5p.GROUP_CREATE)
_GROUPS.set_obj_track_times(False)
_GROUPS.set_attr_phase_change(64, 32)  # past HDF5's default of 8, attributes move to an index of several KiB
_GROUPS.set_link_creation_order(h5p.CRT_ORDER_TRACKED)
_DATASETS = h5p.create(h5p.DATASET_CREATE)
_DATASETS.set_obj_track_times(False)
_SMALL_DATASETS = _DATASETS.copy()
_SMALL_DATASETS.set_layout(h5d.COMPACT)  # in the header, whose checksum then covers the values


def create_group(parent: h5g.GroupID, name: str | None, attrs: Mapping[str, Any] | None = None) -> h5g.GroupID:
    """A group with no name lasts until the file is closed."""
    group = h5g.create(parent, None if name is None else utf8(name), _UTF8_LINKS, _GROUPS)
    set_attrs(group, attrs or {})
    return group


def copy_group(group: h5g.GroupID, parent: h5g.GroupID, name: str) -> h5g.GroupID:
    h5o.copy(group, b".", parent, utf8(name))
    return h5g.open(parent, utf8(name))


def link(parent: h5g.GroupID, name: str, root: h5g.GroupID, path: str) -> None:
    parent.links.create_hard(utf8(name), root, utf8(path), lcpl=_UTF8_LINKS)


def link_names(group: h5g.GroupID) -> list[str]:
    names: list[bytes] = []
    group.links.iterate(names.append)
    return [name.decode() for name in names]


def set_attrs(node: h5g.GroupID | h5d.DatasetID, attrs: Mapping[str, Any]) -> None:
    for name, value in attrs.items():
        if value is not None:
            array = _as_array(value)
            in_file, in_memory = hdf5_types(array.dtype)
            h5a.create(node, utf8(name), in_file, _space(array)).write(array, mtype=in_memory)


def create_dataset(parent: h5g.GroupID, name: str, value: Any) -> h5d.DatasetID:
    """A scalar or a list, stored so that damage to it is noticed."""
    array = _as_array(value)
    in_file, in_memory = hdf5_types(array.dtype)
    properties = _SMALL_DATASETS
    if array.size * (_STRING_BYTES if array.dtype.kind == "O" else array.itemsize) > _SMALL_BYTES:
        properties = _DATASETS.copy()
        properties.set_chunk((min(array.size, _CHUNK_ELEMENTS),))
        properties.set_deflate(1)  # for its checksum: zeros pass Fletcher's
    dataset = h5d.create(parent, utf8(name), in_file, _space(array), dcpl=properties, lcpl=_UTF8_LINKS)
    dataset.write(h5s.ALL, h5s.ALL, array, in_memory)
    return dataset


def create_tensor(parent: h5g.GroupID, tensor: StoredTensor, pieces: Iterable[np.ndarray], compression: str) -> None:
    """Stream the slabs of a tensor into a dataset named after its blob."""
    value_type, hdf5_type = tensor_types(tensor.storage)
    arrays = (piece.astype(value_type, copy=False) for piece in pieces)
    is_small = 0 < math.prod(tensor.shape) * value_type.itemsize <= _SMALL_BYTES
    properties = _SMALL_DATASETS if is_small else _DATASETS
    if (first := next(arrays, None)) is not None:
        arrays = chain([first], arrays)  # type: ignore[assignment]
        if tensor.shape and (compression == "gzip" or (compression == "auto" and _compresses_cheaply(first))):
            properties = _DATASETS.copy()
            properties.set_chunk(slab_shape(tensor.shape))
            if compression == "gzip":
                properties.set_shuffle()
            properties.set_deflate(1)
    space = h5s.create_simple(tensor.shape)
    dataset = h5d.create(parent, utf8(link_name(tensor.blob)), hdf5_type, space, dcpl=properties)
    set_attrs(dataset, {"dtype": tensor.dtype, "storage": tensor.storage, "blob": tensor.blob})
    for (start, shape), array in zip(slabs(tensor.shape), arrays, strict=True):
        dataset.write(*select(space, start, shape), array, hdf5_type)


def select(space: h5s.SpaceID, start: Sequence[int], shape: Sequence[int]) -> tuple[h5s.SpaceID, h5s.SpaceID]:
    """The memory and file spaces of one slab."""
    if shape:
        space.select_hyperslab(start, shape)
    return h5s.create_simple(shape), space


@cache
def tensor_types(storage: str) -> tuple[np.dtype, h5t.TypeID]:
    """How a tensor's values lie in the file, as NumPy and as HDF5 see them. Any HDF5 reader gets their true values."""
    value_type = storage_type(storage)
    if storage == "bfloat16":
        hdf5_type = h5t.IEEE_F32LE.copy()
        hdf5_type.set_fields(15, 7, 8, 0, 7)
        hdf5_type.set_precision(16)
        hdf5_type.set_size(2)
        return value_type, hdf5_type
    value_type = np.dtype(plain_storage(storage))  # HDF5's floats cannot describe e4m3: its top exponent holds numbers
    return value_type, h5t.py_create(value_type, logical=True)


def utf8(text: str) -> bytes:
    """HDF5's strings end at a NUL, and a path or a compiler's message may hold bytes that are not text."""
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\0")


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, str) or (isinstance(value, int) and value not in _INT64):
        value = utf8(str(value))
    if isinstance(value, bytes):
        return np.array(value, TEXT)
    array = np.asarray(value)
    return np.array([utf8(text) for text in array.tolist()], TEXT) if array.dtype.kind in "OU" else array


def _space(array: np.ndarray) -> h5s.SpaceID:
    return h5s.create_simple(array.shape) if array.shape else _SCALAR


@cache
def hdf5_types(dtype: np.dtype) -> tuple[h5t.TypeID, h5t.TypeID]:
    """In the file, and in memory."""
    return h5t.py_create(dtype, logical=True), h5t.py_create(dtype)


def _compresses_cheaply(slab: np.ndarray) -> bool:
    if slab.nbytes < _SMALLEST_WORTH_COMPRESSING:
        return False
    probe = slab.reshape(-1).view(np.uint8)[slab.nbytes // 2 :][:_PROBE_BYTES]
    return len(zlib.compress(probe.data, 1)) * _CHEAP_COMPRESSION < probe.nbytes
