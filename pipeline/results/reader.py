"""The read API: a results file together with the journal of its unfinished run, if it has one."""

import errno
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pipeline.errors import ConfigError, Status
from pipeline.results import blobs, journal
from pipeline.results.digests import Digest
from pipeline.results.published import PublishedFile
from pipeline.results.record import CaseRecord, StoredTensor, Value, Verification
from pipeline.results.selection import best_rows
from pipeline.results.summary import Summary

if TYPE_CHECKING:
    import pandas as pd

_FEW_CASES = 500


def open_results(path: str | os.PathLike[str], *, checks_blobs: bool = False) -> "Results":
    """Open a results file for reading. This never runs anything that the file holds.

    `checks_blobs` leaves out an unfinished run's cases whose stored tensors or sources are damaged.
    """
    path = Path(path)
    try:
        if path.is_dir():
            raise ConfigError(f"{path}: this is a folder. Give a results file, such as {path / 'results.h5'}.")
        return Results(path, checks_blobs)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read this results file: {error.strerror}.") from error


class Results:
    """The cases of one file, as they were when it was opened. Close it, or use it in a `with` block."""

    def __init__(self, path: Path, checks_blobs: bool = False) -> None:
        self.path = path
        self._staging = journal.Staging.of(path)
        self._blobs = journal.BlobFolder(self._staging.blobs)
        self._offsets: dict[str, int] = {}
        self.published: PublishedFile | None = None
        self.table = Summary()
        with ExitStack() as files:
            # The journal first: a run publishes before it removes its journal, so no case can slip between the two.
            lines = None
            try:
                self._journal = lines = files.enter_context(self._staging.journal.open("rb"))
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
                    raise
            if path.exists() or not lines:
                self.published = PublishedFile(path)
                files.callback(self.published.close)
                self.table = self.published.summary()
            for entry in journal.entries(lines) if lines else ():
                if not checks_blobs or self._blobs.whole_record(entry):
                    self.table.put(entry.row)
                    self._offsets[str(entry.row.known["case"])] = entry.offset
            self.journal_length = lines.tell() if lines else 0  # less a torn last line
            self._files = files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator["Case"]:
        return (Case(self, case) for case in self.table.row_of)

    def close(self) -> None:
        self._files.close()

    @property
    def unpublished(self) -> int:
        """How many of the cases are in the journal of a run that is still going, or was cut short."""
        return len(self._offsets)

    @property
    def is_large(self) -> bool:
        """Whether it would take seconds to open every case."""
        return len(self) > _FEW_CASES

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: self.table.array(name) for name in self.table.names}

    @cached_property
    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns)

    def best(self) -> list["Case"]:
        """Each problem's best passed case, by the sweep's objective, among those that differ only in the kernel."""
        return [Case(self, str(self.table["case"][row])) for row in best_rows(self.table, range(len(self)))]

    def case(self, case: str) -> "Case":
        """A case by its id, or by the start of it."""
        return Case(self, self._whole_id(case))

    def record(self, case: str, brief: bool = False) -> CaseRecord:
        """A brief record is quicker to read: it may lack the config, the tensors and the verification."""
        case = self._whole_id(case)
        if case in self._offsets or not self.published:
            entry = next(journal.entries(self._journal, self._offsets[case]))
            return entry.record(self._blobs.source_text, self.table.described)
        return self.published.record(self.table, case, brief)

    def digest(self, row: int) -> Digest:
        """From the file's index if that is worth reading, and is not older than the row."""
        case = str(self.table["case"][row])
        digest = self.digests.get(case) if self.is_large and case not in self._offsets else None
        if digest and digest.time_ms == self.table["time_ms"][row]:
            return digest
        return Digest.of(self.record(case, brief=True))

    @cached_property
    def digests(self) -> dict[str, Digest]:
        return self.published.digests() if self.published else {}

    def tensor_slabs(self, tensor: StoredTensor) -> Iterator[np.ndarray]:
        """A tensor of any size, a few MiB at a time, in C order and in its `storage` type."""
        if self.published and self.published.has_tensor(tensor):
            value_type = blobs.storage_type(tensor.storage)
            return (slab.astype(value_type, copy=False) for slab in self.published.tensor_slabs(tensor))
        return self._blobs.tensor_slabs(tensor)

    def tensor(self, tensor: StoredTensor) -> np.ndarray:
        """A tensor's values as plain h5py gives them: bf16 and e8m0 as float32, and narrower floats as float16."""
        values, start = np.empty(math.prod(tensor.shape), blobs.plain_storage(tensor.storage)), 0
        for slab in self.tensor_slabs(tensor):
            values[start : start + slab.size] = slab.reshape(-1)
            start += slab.size
        return values.reshape(tensor.shape)

    def _whole_id(self, prefix: str) -> str:
        if prefix in self.table.row_of:
            return prefix
        matches = [case for case in self.table.row_of if case.startswith(prefix.lower())]
        if not matches:
            raise ConfigError(f"{self.path}: no case has the id {prefix}. `kernelbed show` lists the ids.")
        if len(matches) > 1:
            raise ConfigError(
                f"{self.path}: {len(matches)} cases have an id that starts with {prefix!r}, such as {matches[0]} and "
                f"{matches[1]}. Give more of it."
            )
        return matches[0]


class Case:
    """One case. Nothing but its summary row is read until it is asked for."""

    def __init__(self, results: Results, case: str) -> None:
        self._results = results
        self.id = case

    def __repr__(self) -> str:
        return f"<Case {self.id} {self.status}>"

    @cached_property
    def row(self) -> dict[str, Value]:
        """Its summary columns, less the empty ones."""
        table = self._results.table
        return {name: value for name, value in table.row(table.row_of[self.id]).items() if value is not None}

    @property
    def status(self) -> Status:
        return Status(str(self.row["status"]))

    @property
    def message(self) -> str:
        return str(self.row.get("message", ""))

    @cached_property
    def record(self) -> CaseRecord:
        return self._results.record(self.id)

    @cached_property
    def config(self) -> dict[str, Any]:
        import yaml

        try:
            return yaml.safe_load(self.record.config)
        except yaml.YAMLError as error:
            raise ConfigError(f"{self._results.path}: the config of case {self.id} is not plain YAML.") from error

    @property
    def samples(self) -> dict[str, np.ndarray]:
        return {name: np.array(samples, float) for name, samples in self.record.outcome.samples.items()}

    @property
    def tensors(self) -> Mapping[str, np.ndarray]:
        return _Tensors(self._results, self.record.outcome.tensors)

    @property
    def checksums(self) -> dict[str, str]:
        return self.record.outcome.checksums

    @property
    def verification(self) -> dict[str, Verification]:
        return self.record.outcome.verification

    @property
    def provenance(self) -> dict[str, Value]:
        return self.record.provenance

    @property
    def sources(self) -> dict[str, str]:
        return self.record.sources


class _Tensors(Mapping[str, np.ndarray]):
    def __init__(self, results: Results, stored: dict[str, StoredTensor]) -> None:
        self._results = results
        self._stored = stored

    def __getitem__(self, name: str) -> np.ndarray:
        return self._results.tensor(self._stored[name])

    def __contains__(self, name: object) -> bool:
        return name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)
