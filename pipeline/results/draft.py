"""The next results.h5, written case by case where no reader looks."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import h5py
import numpy as np
from h5py.h5g import GroupID

from pipeline.results.format import FORMAT, FORMAT_VERSION, link_name, source_hash
from pipeline.results.nodes import create_dataset, create_group, create_tensor, link, set_attrs, utf8
from pipeline.results.record import CaseRecord, StoredTensor, Verification
from pipeline.results.summary import Summary

_HDF5_VERSION = ("v108", "v108")  # the oldest with compact groups and checksummed metadata
_METADATA_CACHE_BYTES = 1 << 19  # HDF5's own cache grows with the number of cases, to hundreds of MiB in memory
_TWINS_REMEMBERED = 1024


class Draft:
    def __init__(
        self,
        path: Path,
        published: Path | None,
        tensor_slabs: Callable[[StoredTensor], Iterable[np.ndarray]],
        compression: str,
    ) -> None:
        """Starts as a copy of the `published` file, when there is one."""
        self._tensor_slabs = tensor_slabs
        self._compression = compression
        self._twins: dict[tuple[str, str], str] = {}  # (name, content) -> the case that has it
        if published:
            shutil.copyfile(published, path)
            shutil.copymode(published, path)
        self._file = h5py.File(path, "r+" if published else "w", libver=_HDF5_VERSION, locking=False)
        cache = self._file.id.get_mdc_config()
        cache.set_initial_size = True
        cache.initial_size = cache.min_size = cache.max_size = _METADATA_CACHE_BYTES
        self._file.id.set_mdc_config(cache)
        self._file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        self._cases, self._sources, self._tensors = (
            self._file.require_group(name).id for name in ("cases", "sources", "tensors")
        )

    def put(self, record: CaseRecord) -> None:
        name, outcome = link_name(record.case), record.outcome
        if self._cases.links.exists(utf8(name)):
            self._cases.unlink(utf8(name))
            self._twins.clear()
        attrs = {"status": outcome.status, "message": outcome.message, "warnings": outcome.warnings or None}
        case = create_group(self._cases, name, {**record.provenance, **attrs})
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
            self._put_checks(create_group(case, "verification"), outcome.verification)
        timing = create_group(case, "timing", outcome.timing)
        for series, samples in outcome.samples.items():
            create_dataset(timing, link_name(series), np.array(samples, float))

    def put_summary(self, summary: Summary) -> None:
        self._file.pop("summary", None)
        group = create_group(self._file.id, "summary")
        for name in summary.names:
            column = create_dataset(group, link_name(name), summary.array(name))
            set_attrs(column, {"type": summary.kind(name), "measured": name in summary.measured})

    def close(self) -> None:
        self._file.close()

    def _link_twin(self, case: GroupID, case_name: str, name: str, content: object) -> bool:
        """Link to an earlier case's equal group, if there is one. Otherwise the caller makes it, for later cases."""
        if len(self._twins) > _TWINS_REMEMBERED:
            self._twins.clear()
        owner = self._twins.setdefault((name, repr(content)), case_name)
        if owner != case_name:
            link(case, name, self._cases, f"{owner}/{name}")
        return owner != case_name

    def _put_sources(self, texts: Iterable[str]) -> None:
        for text in texts:
            if not self._sources.links.exists(source_hash(text).encode()):
                exact = text.encode(errors="surrogateescape")  # of fixed length, so that every byte survives
                value = np.array(exact, h5py.string_dtype(length=max(1, len(exact))))
                h5py.Group(self._sources).create_dataset(source_hash(text), data=value)

    def _put_tensors(self, group: GroupID, tensors: Mapping[str, StoredTensor]) -> None:
        for name, tensor in tensors.items():
            if not self._tensors.links.exists(utf8(link_name(tensor.blob))):
                create_tensor(self._tensors, tensor, self._tensor_slabs(tensor), self._compression)
            step = link_name(name)
            if group.links.exists(utf8(step)):  # a tensor named like a reference: spell the same name another way
                step = "".join(f"%{byte:02X}" for byte in utf8(name))
            link(group, step, self._tensors, link_name(tensor.blob))

    def _put_checks(self, parent: GroupID, checks: Mapping[str, Verification]) -> None:
        for name, check in checks.items():
            attrs = {
                **check.attrs,
                "passed": bool(check.passed),
                "mismatches": int(check.mismatches),
                "max_abs_error": float(check.max_abs_error),
                "max_rel_error": float(check.max_rel_error),
                "error_map": check.error_map,
            }
            group = create_group(parent, link_name(name), attrs)
            self._put_checks(group, check.parts)
            self._put_tensors(group, check.tensors)
