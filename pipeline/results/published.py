"""Reads a published results.h5. The file is only data: nothing that points outside it is followed."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from weakref import finalize

import h5py
import numpy as np
from h5py import h5a, h5d, h5l, h5o, h5s, h5t
from h5py.h5d import DatasetID
from h5py.h5g import GroupID

from pipeline.errors import ConfigError, Status
from pipeline.results import digests
from pipeline.results.columns import Column, with_both_names
from pipeline.results.digests import Digest
from pipeline.results.format import FORMAT, FORMAT_VERSION, link_name, slabs
from pipeline.results.heap_check import HeapCheckedFile
from pipeline.results.nodes import TEXT, copy_group, hdf5_types, link_names, select, tensor_types, utf8
from pipeline.results.objective import Objective
from pipeline.results.record import CaseRecord, Outcome, StoredTensor, Verification
from pipeline.results.summary import BOOKKEEPING, Summary, cells_from, swept_names

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_DEEPEST_CHECK = 6  # hard links can form a loop
_CHECK_FIELDS = ("passed", "mismatches", "max_abs_error", "max_rel_error", "error_map")
_DESCRIPTION = tuple(Column.__annotations__)
_PLAIN_TYPES = {h5t.STRING: TEXT, h5t.FLOAT: np.dtype(float), h5t.INTEGER: np.dtype(np.int64), h5t.ENUM: np.dtype(bool)}


class PublishedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._source_texts: dict[str, str] = {}
        with ExitStack() as files:
            self._disk = files.enter_context(HeapCheckedFile(path))
            self._file = files.enter_context(_open(path, self._disk))
            with self._reading():
                self._check_format()
                self._summary, self._cases, self._sources, self._tensors = (
                    _group(self._file.id, name) for name in ("summary", "cases", "sources", "tensors")
                )
            # At exit too: HDF5 would otherwise close it by calling into a Python that has ended.
            self.close = finalize(self, files.pop_all().close)

    def summary(self) -> Summary:
        with self._reading():
            cells, measured, described = {}, set(), {}
            for name, column in _members(self._summary, DatasetID).items():
                attrs = _attrs(column)
                cells[name] = cells_from(_values(column), attrs.get("type", ""))
                if attrs.get("measured"):
                    measured.add(name)
                if "title" in attrs:
                    described[name] = Column(**{key: attrs[key] for key in _DESCRIPTION if key in attrs})
            if {len(column) for column in cells.values()} != {len(set(cells["case"]))}:
                raise ValueError("its summary does not have one row a case")
            for status in set(cells["status"]):
                Status(str(status))
            objective = Objective(str(_attrs(self._summary).get("objective", Objective().text)))
            return Summary(cells, measured, described, objective)

    def record(self, summary: Summary, case_id: str, brief: bool) -> CaseRecord:
        row, measured = summary.row(summary.row_of[case_id]), summary.measured
        with self._reading():
            case = _group(self._cases, link_name(case_id))
            provenance, timing = _attrs(case), _group(case, "timing")
            values = {name: value for name, value in row.items() if value is not None and name not in BOOKKEEPING}
            outcome = Outcome(
                Status(provenance.pop("status")),
                provenance.pop("message"),
                provenance.pop("warnings", []),
                {name: value for name, value in values.items() if name in measured},
                with_both_names({name: _values(samples) for name, samples in _members(timing, DatasetID).items()}),
                with_both_names(_attrs(timing)),
                _attrs(_group(case, "checksums")),
                {} if brief else _tensors(_group(case, "tensors")),
                {} if brief else _checks(_group(case, "verification")),
                {name: column for name, column in summary.described.items() if name in values},
                code={} if brief else _code(case),
            )
            return CaseRecord(
                case_id,
                str(row["slot"]),
                "" if brief else _values(_dataset(case, "config")),
                "" if brief else _values(_dataset(case, "request")),
                {name: value for name, value in values.items() if name not in measured},
                provenance,
                {path: self._source_text(name) for path, name in _attrs(_group(case, "sources")).items()},
                outcome,
                _attrs(_group(case, "data_files")) if case.links.exists(b"data_files") else {},
                swept_names(row["swept"]),
                summary.objective,
            )

    def digests(self) -> dict[str, Digest]:
        with self._reading():
            if not self._file.id.links.exists(b"digests"):
                return {}
            return digests.decode(h5py.Dataset(_dataset(self._file.id, "digests"))[()].tobytes())

    @contextmanager
    def copied_into(self, parent: GroupID, progress: Callable[[float], None]) -> Iterator[GroupID]:
        """A passing copy of the whole file. What the block links to stays. Links that lead out are not followed."""
        disk = self._disk
        with self._reading():
            disk.bytes_read, disk.on_read = 0, lambda: progress(min(1, disk.bytes_read / disk.size))
            try:
                copy = copy_group(self._file.id, parent, "copy")
            finally:
                disk.on_read = None
            yield copy
            parent.unlink(b"copy")

    def tensor_names(self) -> list[str]:
        with self._reading():
            return link_names(self._tensors)

    def has_tensor(self, tensor: StoredTensor) -> bool:
        with self._reading():
            if not self._file.id.links.exists(utf8(tensor.folder)):
                return False
            folder = _group(self._file.id, tensor.folder)
            return bool(folder.links.exists(utf8(link_name(tensor.blob))))

    def tensor_slabs(self, tensor: StoredTensor) -> Iterator[np.ndarray]:
        with self._reading():
            dataset = _dataset(_group(self._file.id, tensor.folder), link_name(tensor.blob))
            value_type, hdf5_type = tensor_types(tensor.storage)
            for start, shape in slabs(tensor.shape):
                slab = np.empty(shape, value_type)
                dataset.read(*select(dataset.get_space(), start, shape), slab, hdf5_type)
                yield slab

    def _source_text(self, name: str) -> str:
        if name not in self._source_texts:
            dataset = h5py.Dataset(_dataset(self._sources, link_name(name)))
            self._source_texts[name] = dataset.asstr(errors="surrogateescape")[()]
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


def _open(path: Path, disk: HeapCheckedFile) -> h5py.File:
    try:
        fcntl.flock(disk, fcntl.LOCK_SH | fcntl.LOCK_NB)  # as HDF5 programs do among themselves
    except BlockingIOError as error:
        raise ConfigError(f"{path}: another program has this file open for writing. Close it there.") from error
    except OSError:
        pass  # NFS and Lustre may have no locks. Our own writers never touch a published file.
    try:
        return h5py.File(disk, "r")
    except (OSError, OverflowError) as error:
        start = os.pread(disk.fileno(), len(_SIGNATURE), 0)
        if _SIGNATURE.startswith(start) or not any(start):
            cause = "this file is truncated or damaged. Copy it again from where it was made"
        else:
            cause = "this is not an HDF5 file. Give the results file that a kernelbed run wrote"
        raise ConfigError(f"{path}: {cause}.") from error


def _member(group: GroupID, name: bytes) -> Any:
    if not group.links.exists(name):
        raise ValueError(f"{name.decode()} is missing")
    if group.links.get_info(name).type != h5l.TYPE_HARD:
        raise ValueError(f"{name.decode()} is a link that may lead out of the file, and is not followed")
    member = h5o.open(group, name)
    if isinstance(member, DatasetID):
        storage = member.get_create_plist()
        if storage.get_layout() == h5d.VIRTUAL or storage.get_external_count():
            raise ValueError(f"{name.decode()} keeps its data in another file, which is not read")
    return member


def _group(group: GroupID, name: str) -> GroupID:
    if not isinstance(member := _member(group, utf8(name)), GroupID):
        raise ValueError(f"{name} is not a group")
    return member


def _dataset(group: GroupID, name: str) -> DatasetID:
    if not isinstance(member := _member(group, utf8(name)), DatasetID):
        raise ValueError(f"{name} is not a dataset")
    return member


def _members(group: GroupID, kind: type) -> dict[str, Any]:
    return {unquote(name): member for name in group if isinstance(member := _member(group, name), kind)}


def _values(node: DatasetID | h5a.AttrID) -> Any:
    """A dataset or an attribute as plain Python: a number, a string or a list."""
    array = np.empty(node.shape, _PLAIN_TYPES[node.get_type().get_class()])
    _, in_memory = hdf5_types(array.dtype)
    if isinstance(node, DatasetID):
        node.read(h5s.ALL, h5s.ALL, array, in_memory)
    else:
        node.read(array, in_memory)
    if array.dtype.kind != "O":
        return array.tolist()
    texts = [text.decode(errors="replace") for text in array.flat]
    return texts if array.shape else texts[0]


def _attrs(node: GroupID | DatasetID) -> dict[str, Any]:
    names: list[bytes] = []
    h5a.iterate(node, names.append)
    return {name.decode(): _values(h5a.open(node, name)) for name in names}


def _tensors(group: GroupID) -> dict[str, StoredTensor]:
    tensors = {}
    for name, dataset in _members(group, DatasetID).items():
        attrs = _attrs(dataset)
        tensors[name] = StoredTensor(attrs["blob"], attrs["dtype"], attrs["storage"], dataset.shape)
    return tensors


def _code(case: GroupID) -> dict[str, dict[str, StoredTensor]]:
    kernels = _members(_group(case, "code"), GroupID) if case.links.exists(b"code") else {}
    return {kernel: _tensors(kinds) for kernel, kinds in kernels.items()}


def _checks(parent: GroupID, depth: int = 0) -> dict[str, Verification]:
    if depth > _DEEPEST_CHECK:
        raise ValueError("its verification groups form a loop")
    checks = {}
    for name, group in _members(parent, GroupID).items():
        attrs = _attrs(group)
        fields = {key: attrs.pop(key) for key in _CHECK_FIELDS if key in attrs}
        checks[name] = Verification(**fields, attrs=attrs, parts=_checks(group, depth + 1), tensors=_tensors(group))
    return checks
