"""The finished cases of a run that has not yet published its file: one line each, only ever appended.

A line is three fields with tabs between: a CRC of the other two, the summary row, and the rest of the record. Tables
need only the row, so they skip the parsing of samples and configs. A row describes the columns that no earlier one has.
"""

import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pipeline.errors import ConfigError, Status
from pipeline.results import blobs
from pipeline.results.columns import Column, with_both_names
from pipeline.results.format import source_hash
from pipeline.results.objective import Objective
from pipeline.results.record import CaseRecord, Outcome, StoredTensor, Verification
from pipeline.results.summary import BOOKKEEPING, Row, swept_names


@dataclass(frozen=True)
class Staging:
    """The folder beside a results file that holds its unpublished part."""

    results: Path

    @classmethod
    def of(cls, path: Path) -> "Staging":
        """Every name of one file has the same staging folder, and so the same lock."""
        return cls(Path(os.path.realpath(path)))

    @property
    def folder(self) -> Path:
        return self.results.with_name(f"{self.results.name}.journal")

    @property
    def journal(self) -> Path:
        return self.folder / "cases"

    @property
    def blobs(self) -> Path:
        return self.folder / "blobs"

    @property
    def draft(self) -> Path:
        return self.folder / "draft"

    @property
    def lock(self) -> Path:
        return self.folder / "lock"


@dataclass(frozen=True)
class Entry:
    offset: int
    row: Row
    body: bytes

    def record(self, source_text: Callable[[str], str], described: Mapping[str, Column]) -> CaseRecord:
        known: dict[str, Any] = dict(self.row.known)
        body = json.loads(self.body)
        metrics = {name: value for name, value in with_both_names(self.row.measured).items() if value is not None}
        outcome = Outcome(
            Status(known["status"]),
            known["message"],
            body["warnings"],
            metrics,
            with_both_names(body["samples"]),
            with_both_names(body["timing"]),
            body["checksums"],
            _tensors(body["tensors"]),
            _verifications(body["verification"]),
            {name: column for name, column in described.items() if name in metrics},
            code={kernel: _tensors(kinds) for kernel, kinds in body.get("code", {}).items()},
        )
        return CaseRecord(
            known["case"],
            known["slot"],
            body["config"],
            body["request"],
            {name: value for name, value in known.items() if name not in BOOKKEEPING},
            body["provenance"],
            {path: source_text(name) for path, name in body["sources"].items()},
            outcome,
            body["data_files"],
            swept_names(known["swept"]),
            Objective(self.row.objective),
        )


class BlobFolder:
    """Turns entries back into records, with the sources that wait beside the journal."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._whole: set[StoredTensor] = set()  # the latest case's, most of which the next one shares
        self.source_text = lru_cache(maxsize=1024)(partial(blobs.source_text, folder))
        self.tensor_slabs = partial(blobs.tensor_slabs, folder)

    def whole_record(self, entry: Entry) -> CaseRecord | None:
        """Like a damaged line, a damaged blob costs only the cases that have it, which a resume runs again."""
        with suppress(ConfigError):
            record = entry.record(self.source_text, {})
            tensors = set(record.outcome.stored_tensors())
            if all(blobs.has_tensor(self._folder, tensor) for tensor in tensors - self._whole):
                self._whole = tensors
                return record
        return None


def encode(record: CaseRecord, described: Sequence[Column]) -> bytes:
    outcome = record.outcome
    body = {
        "config": record.config,
        "request": record.request,
        "provenance": record.provenance,
        "sources": {str(path): source_hash(text) for path, text in record.sources.items()},
        "data_files": record.data_files,
        "warnings": outcome.warnings,
        "samples": outcome.samples,
        "timing": outcome.timing,
        "checksums": outcome.checksums,
        "tensors": outcome.tensors,
        "verification": outcome.verification,
        "code": outcome.code,
    }
    fields = f"{_ENCODER.encode(Row.of(record, described))}\t{_ENCODER.encode(body)}\n".encode()
    return b"%08x\t%b" % (zlib.crc32(fields), fields)


def entries(journal: BinaryIO, start: int = 0) -> Iterator[Entry]:
    """The whole lines from `start` on. Leaves the file at the start of a torn last line, or else at its end."""
    offset = journal.seek(start)
    while (line := journal.readline()).endswith(b"\n"):
        crc, _, fields = line.partition(b"\t")
        if crc == b"%08x" % zlib.crc32(fields):  # a damaged line costs its own case only, which a resume runs again
            row, _, body = fields.partition(b"\t")
            known, measured, *rest = json.loads(row)
            yield Entry(
                offset, Row(known, measured, [Column(**fields) for fields in chain(*rest[:1])], *rest[1:]), body
            )
        offset += len(line)
    journal.seek(offset)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else vars(value)


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_plain)


def _tensors(tensors: dict[str, Any]) -> dict[str, StoredTensor]:
    return {name: StoredTensor(**{**fields, "shape": tuple(fields["shape"])}) for name, fields in tensors.items()}


def _verifications(checks: dict[str, Any]) -> dict[str, Verification]:
    return {
        name: Verification(
            **{**fields, "parts": _verifications(fields["parts"]), "tensors": _tensors(fields["tensors"])}
        )
        for name, fields in checks.items()
    }
