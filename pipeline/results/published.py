"""Reads a published results.h5. The file is only data: nothing that points outside it is followed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import h5py
import numpy as np

from pipeline.errors import ConfigError, Status
from pipeline.results.format import FORMAT, FORMAT_VERSION, link_name, slabs
from pipeline.results.nodes import select, tensor_types, utf8
from pipeline.results.record import CaseRecord, Outcome, StoredTensor, Verification
from pipeline.results.summary import BOOKKEEPING, Cell, Summary, cells_from

Member = TypeVar("Member", h5py.Group, h5py.Dataset)

_DEEPEST_CHECK = 6  # hard links can form a loop
_CHECK_FIELDS = ("passed", "mismatches", "max_abs_error", "max_rel_error", "error_map")


class PublishedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = _open(path)
        self._source_texts: dict[str, str] = {}
        try:
            with self._reading():
                self._check_format()
        except ConfigError:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def summary(self) -> Summary:
        with self._reading():
            cells, measured = {}, set()
            for name, column in _datasets(_group(self._file, "summary")):
                array = column.asstr(errors="replace")[:] if h5py.check_string_dtype(column.dtype) else column[:]
                cells[name] = cells_from(array, column.attrs.get("type", ""))
                if column.attrs.get("measured"):
                    measured.add(name)
            if any(len(column) != len(set(cells["case"])) for column in cells.values()):
                raise ValueError("its summary does not have one row a case")
            for status in set(cells["status"]):
                Status(str(status))
            return Summary(cells, measured)

    def record(self, row: dict[str, Cell], measured: set[str]) -> CaseRecord:
        with self._reading():
            case = self._case(str(row["case"]))
            provenance = _attrs(case)
            values = {name: value for name, value in row.items() if value is not None and name not in BOOKKEEPING}
            outcome = Outcome(
                Status(provenance.pop("status")),
                provenance.pop("message"),
                provenance.pop("warnings", []),
                {name: value for name, value in values.items() if name in measured},
                {name: samples[:].tolist() for name, samples in _datasets(_group(case, "timing"))},
                _attrs(_group(case, "timing")),
                _attrs(_group(case, "checksums")),
                _tensors(_group(case, "tensors")),
                _checks(_group(case, "verification")),
            )
            return CaseRecord(
                str(row["case"]),
                str(row["slot"]),
                _text(case, "config"),
                _text(case, "request"),
                {name: value for name, value in values.items() if name not in measured},
                provenance,
                {path: self._source_text(name) for path, name in _attrs(_group(case, "sources")).items()},
                outcome,
                _attrs(_group(case, "data_files")) if case.id.links.exists(b"data_files") else {},
            )

    def has_tensor(self, tensor: StoredTensor) -> bool:
        with self._reading():
            return bool(_group(self._file, "tensors").id.links.exists(utf8(link_name(tensor.blob))))

    def tensor_slabs(self, tensor: StoredTensor) -> Iterator[np.ndarray]:
        with self._reading():
            dataset = _member(_group(self._file, "tensors"), link_name(tensor.blob), h5py.Dataset).id
            value_type, hdf5_type = tensor_types(tensor.storage)
            for start, shape in slabs(tensor.shape):
                slab = np.empty(shape, value_type)
                dataset.read(*select(dataset.get_space(), start, shape), slab, hdf5_type)
                yield slab

    def _case(self, case: str) -> h5py.Group:
        return _group(_group(self._file, "cases"), link_name(case))

    def _source_text(self, name: str) -> str:
        if name not in self._source_texts:
            self._source_texts[name] = _text(_group(self._file, "sources"), link_name(name))
        return self._source_texts[name]

    def _check_format(self) -> None:
        attrs = self._file.attrs
        if str(attrs.get("format")) != FORMAT:
            raise ConfigError(
                f"{self.path}: this HDF5 file is not a kernelbed results file: it has no attribute "
                f'format = "{FORMAT}". Give the file that a kernelbed run wrote.'
            )
        if (version := int(attrs["format_version"])) > FORMAT_VERSION:
            raise ConfigError(
                f"{self.path}: written by a newer kernelbed, in format version {version}; this one reads up to "
                f"version {FORMAT_VERSION}. Upgrade kernelbed to read it."
            )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if not self._file:
            raise ValueError(f"{self.path} is closed. Read its cases inside the `with` block.")
        try:
            yield
        except (OSError, RuntimeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise ConfigError(
                f"{self.path}: this results file is damaged ({error}). Copy it again from where it was made."
            ) from error


def _open(path: Path) -> h5py.File:
    try:
        with path.open("rb") as file:
            is_empty = not file.read(1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read this results file: {error.strerror}.") from error
    try:
        return h5py.File(path, "r")
    except BlockingIOError as error:
        raise ConfigError(f"{path}: another program has this file open for writing. Close it there.") from error
    except OSError as error:
        if is_empty or h5py.is_hdf5(path):
            cause = "this file is truncated or damaged. Copy it again from where it was made"
        else:
            cause = "this is not an HDF5 file. Give the results file that a kernelbed run wrote"
        raise ConfigError(f"{path}: {cause}.") from error


def _member(group: h5py.Group, name: str, kind: type[Member]) -> Any:
    if not group.id.links.exists(utf8(name)):
        raise ValueError(f"{name} is missing")
    if group.id.links.get_info(utf8(name)).type != h5py.h5l.TYPE_HARD:
        raise ValueError(f"{name} is a link that may lead out of the file, and is not followed")
    member = group[name]
    if not isinstance(member, kind):
        raise ValueError(f"{name} is not what the format has there")
    if isinstance(member, h5py.Dataset) and (member.is_virtual or member.external):
        raise ValueError(f"{name} keeps its data in another file, which is not read")
    return member


def _group(group: h5py.Group, name: str) -> h5py.Group:
    return _member(group, name, h5py.Group)


def _members(group: h5py.Group) -> list[tuple[str, Any]]:
    return [(unquote(name), _member(group, name, h5py.HLObject)) for name in group]


def _datasets(group: h5py.Group) -> list[tuple[str, h5py.Dataset]]:
    return [(name, member) for name, member in _members(group) if isinstance(member, h5py.Dataset)]


def _text(group: h5py.Group, name: str) -> str:
    return str(_member(group, name, h5py.Dataset).asstr(errors="surrogateescape")[()])


def _attrs(node: h5py.HLObject) -> dict[str, Any]:
    return {name: value if isinstance(value, str) else np.asarray(value).tolist() for name, value in node.attrs.items()}


def _tensors(group: h5py.Group) -> dict[str, StoredTensor]:
    return {
        name: StoredTensor(*(str(dataset.attrs[key]) for key in ("blob", "dtype", "storage")), dataset.shape)  # type: ignore[call-arg, arg-type]
        for name, dataset in _datasets(group)
    }


def _checks(parent: h5py.Group, depth: int = 0) -> dict[str, Verification]:
    if depth > _DEEPEST_CHECK:
        raise ValueError("its verification groups form a loop")
    checks = {}
    for name, group in _members(parent):
        if isinstance(group, h5py.Group):
            attrs = _attrs(group)
            fields = {key: attrs.pop(key) for key in _CHECK_FIELDS if key in attrs}
            checks[name] = Verification(**fields, attrs=attrs, parts=_checks(group, depth + 1), tensors=_tensors(group))
    return checks
