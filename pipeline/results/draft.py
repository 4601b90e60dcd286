"""The next results.h5, written case by case where no reader looks."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5g
from h5py.h5g import GroupID

from pipeline.errors import ConfigError
from pipeline.results import digests
from pipeline.results.columns import OLD_NAMES, without_old_names
from pipeline.results.deferred_errors import DeferredErrorFile
from pipeline.results.digests import Digest
from pipeline.results.format import FORMAT, FORMAT_VERSION, link_name, source_hash
from pipeline.results.nodes import (
    copy_group,
    create_dataset,
    create_group,
    create_tensor,
    link,
    link_names,
    set_attrs,
    utf8,
)
from pipeline.results.published import PublishedFile
from pipeline.results.record import CaseRecord, StoredTensor, Value, Verification
from pipeline.results.summary import Row, Summary

_HDF5_VERSION = ("v108", "v108")  # the oldest with compact groups and checksummed metadata
_METADATA_CACHE_BYTES = 1 << 19  # HDF5's own cache grows with the number of cases, to hundreds of MiB in memory
_TWINS_REMEMBERED = 1024

TensorSlabs = Callable[[StoredTensor], Iterable[np.ndarray]]


@contextmanager
def blaming(published: Path | None, remedy: str) -> Iterator[None]:
    """HDF5 never sees the disk fail. So its own errors, in a draft that began as a copy, are damage in the original."""
    try:
        yield
    except (OSError, RuntimeError, LookupError, ValueError) as error:
        if not published or getattr(error, "errno", None):
            raise
        raise ConfigError(f"{published}: this results file is damaged ({error}). {remedy}") from error


class Draft:
    def __init__(
        self,
        path: Path,
        published: Path | None,
        compression: str,
        summary: Summary,
        earlier_digests: dict[str, Digest],
    ) -> None:
        """Starts as a copy of the `published` file, when there is one."""
        self.summary = summary
        self._digests = earlier_digests
        self._compression = compression
        self._twins: dict[tuple[str, str], str] = {}  # (path, content) -> the case that has it
        self._blank_cases: dict[str, GroupID] = {}
        if published:
            shutil.copyfile(published, path)
        self._disk = DeferredErrorFile(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
        self._file = h5py.File(self._disk, "r+" if published else "w", libver=_HDF5_VERSION)
        cache = self._file.id.get_mdc_config()
        cache.set_initial_size = True
        cache.initial_size = cache.min_size = cache.max_size = _METADATA_CACHE_BYTES
        self._file.id.set_mdc_config(cache)
        self._file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        self._cases = self._file.require_group("cases").id
        self._pools = {name: self._file.require_group(name).id for name in ("sources", "tensors", "code")}
        self._sources, self._tensors = self._pools["sources"], self._pools["tensors"]

    def put(self, record: CaseRecord, row: Row, tensor_slabs: TensorSlabs) -> None:
        name, outcome = link_name(record.case), record.outcome
        self._remove_case(name)
        for tensor in outcome.stored_tensors():
            if not (pool := self._pools[tensor.folder]).links.exists(utf8(link_name(tensor.blob))):
                compression = "gzip" if tensor.folder == "code" else self._compression
                create_tensor(pool, tensor, self._checked(tensor_slabs(tensor)), compression)
        case = self._create_case(name, record.provenance, outcome.status)
        set_attrs(case, {"message": outcome.message, "warnings": outcome.warnings or None})
        create_dataset(case, "config", record.config)
        create_dataset(case, "request", record.request)
        sources = {path: source_hash(text) for path, text in record.sources.items()}
        if not self._link_twin(case, name, "sources", sources):
            create_group(case, "sources", sources)
            self._put_sources(record.sources.values())
        if record.data_files and not self._link_twin(case, name, "data_files", record.data_files):
            create_group(case, "data_files", record.data_files)
        if not self._link_twin(case, name, "checksums", outcome.checksums):
            create_group(case, "checksums", outcome.checksums)
        if not self._link_twin(case, name, "tensors", outcome.tensors):
            self._put_tensors(create_group(case, "tensors"), outcome.tensors)
        if not self._link_twin(case, name, "verification", outcome.verification):
            self._put_checks(create_group(case, "verification"), name, "verification", outcome.verification)
        if outcome.code and not self._link_twin(case, name, "code", outcome.code):
            code = create_group(case, "code")
            for kernel, kinds in outcome.code.items():
                self._put_tensors(create_group(code, link_name(kernel)), kinds)
        timing = create_group(case, "timing", outcome.timing)
        for series, samples in without_old_names(outcome.samples).items():
            create_dataset(timing, link_name(series), np.array(samples, float))
            if series in OLD_NAMES:
                link(timing, OLD_NAMES[series], timing, series)
        self._disk.check()
        self.summary.put(row)
        self._digests[record.case] = Digest.of(record)

    def repeated_bytes(self, file: PublishedFile) -> int:
        """The size of the file's tensors that are here already."""
        repeated = (utf8(name) for name in file.tensor_names() if self._tensors.links.exists(utf8(name)))
        return sum(h5d.open(self._tensors, name).get_storage_size() for name in repeated)

    def put_file(self, file: PublishedFile, summary: Summary, progress: Callable[[float], None]) -> None:
        """Every case of a file, in one copy by HDF5 itself."""

        def watch(share: float) -> None:
            self._disk.check()
            progress(share)

        for case in summary.row_of:
            self._remove_case(link_name(case))
        with file.copied_into(self._file.id, watch) as copy:
            for folder, own in self._pools.items():
                if not copy.links.exists(utf8(folder)):  # earlier releases stored no code
                    continue
                theirs = h5g.open(copy, utf8(folder))
                for name in link_names(theirs):
                    if not own.links.exists(utf8(name)):
                        link(own, name, theirs, name)
            for case in summary.oldest_first():
                link(self._cases, link_name(case), copy, f"cases/{link_name(case)}")
                self.summary.put(summary.as_row(case))
                self._digests.pop(case, None)
        self._digests |= file.digests()

    def finish(self) -> None:
        summary = self.summary
        for name in ("summary", "digests"):
            self._file.pop(name, None)
        create_dataset(self._file.id, "digests", np.frombuffer(digests.encode(self._digests), np.uint8))
        group = create_group(self._file.id, "summary", {"objective": summary.objective.text})
        for name in summary.names:
            column = create_dataset(group, link_name(name), summary.array(name))
            description = vars(summary.described[name]) if name in summary.described else {}
            set_attrs(column, {"type": summary.kind(name), "measured": name in summary.measured, **description})

    def close(self) -> None:
        self._file.close()
        self._disk.close()
        self._disk.check()

    def _remove_case(self, name: str) -> None:
        if self._cases.links.exists(utf8(name)):
            self._cases.unlink(utf8(name))
            self._twins.clear()

    def _checked(self, slabs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for slab in slabs:
            self._disk.check()
            yield slab

    def _create_case(self, name: str, provenance: Mapping[str, Value], status: str) -> GroupID:
        """Copying a group that has the attributes is five times as fast as writing them."""
        key = repr((provenance, status))
        if key not in self._blank_cases:
            self._blank_cases[key] = create_group(self._cases, None, {**provenance, "status": status})
        return copy_group(self._blank_cases[key], self._cases, name)

    def _link_twin(self, parent: GroupID, case: str, path: str, content: object) -> bool:
        """Link to an equal group at this path of an earlier case. If there is none, the caller makes it."""
        if len(self._twins) > _TWINS_REMEMBERED:
            self._twins.clear()
        owner = self._twins.setdefault((path, repr(content)), case)
        if owner != case:
            link(parent, path.rpartition("/")[2], self._cases, f"{owner}/{path}")
        return owner != case

    def _put_sources(self, texts: Iterable[str]) -> None:
        for text in texts:
            if not self._sources.links.exists(source_hash(text).encode()):
                exact = text.encode(errors="surrogateescape")  # of fixed length, so that every byte survives
                value = np.array(exact, h5py.string_dtype(length=max(1, len(exact))))
                h5py.Group(self._sources).create_dataset(source_hash(text), data=value)

    def _put_tensors(self, group: GroupID, tensors: Mapping[str, StoredTensor]) -> None:
        for name, tensor in tensors.items():
            step = link_name(name)
            if group.links.exists(utf8(step)):  # a tensor named like a reference: spell the same name another way
                step = "".join(f"%{byte:02x}" for byte in utf8(name))
            link(group, step, self._pools[tensor.folder], link_name(tensor.blob))

    def _put_checks(self, parent: GroupID, case: str, path: str, checks: Mapping[str, Verification]) -> None:
        for name, check in checks.items():
            own_path = f"{path}/{link_name(name)}"
            if self._link_twin(parent, case, own_path, check):
                continue
            attrs = {
                **check.attrs,
                "passed": bool(check.passed),
                "mismatches": int(check.mismatches),
                "max_abs_error": float(check.max_abs_error),
                "max_rel_error": float(check.max_rel_error),
                "error_map": check.error_map,
            }
            group = create_group(parent, link_name(name), attrs)
            self._put_checks(group, case, own_path, check.parts)
            self._put_tensors(group, check.tensors)
