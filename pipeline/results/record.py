"""What one case leaves behind, as plain data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.errors import Status
from pipeline.results.columns import Column
from pipeline.results.objective import Objective

Value = bool | int | float | str


@dataclass(frozen=True)
class StoredTensor:
    """Logical values in C order, waiting in a blob beside the journal."""

    blob: str  # file name; equal tensors have equal names
    dtype: str  # kernelbed's name: "bf16", "s4"
    storage: str  # NumPy's or ml_dtypes' name for one value in the blob: "bfloat16", "int8"
    shape: tuple[int, ...]

    @property
    def folder(self) -> str:
        """Its group in the file. Compiled code is kept as a tensor of bytes, whose `dtype` is its kind."""
        return "code" if self.dtype in ("cubin", "ptx", "source") else "tensors"


@dataclass
class Verification:
    """Becomes an HDF5 group. At the top it covers one tensor; `parts` nest by pass, then by reference."""

    passed: bool
    mismatches: int = 0
    max_abs_error: float = 0
    max_rel_error: float = 0
    attrs: dict[str, Value] = field(default_factory=dict)
    parts: dict[str, "Verification"] = field(default_factory=dict)
    tensors: dict[str, StoredTensor] = field(default_factory=dict)  # a failed pass's: inputs, "expected", "computed"
    error_map: list[list[int]] | None = None  # mismatches counted over a coarse grid on the last two axes


@dataclass
class Outcome:
    """What running a case showed."""

    status: Status
    message: str = ""  # the first line is the cause; any others explain it
    warnings: list[str] = field(default_factory=list)
    metrics: dict[str, Value] = field(default_factory=dict)  # summary columns: time_ms, tflops, registers, ...
    samples: dict[str, list[float]] = field(default_factory=dict)  # "samples_ms", "baselines.NAME.samples_ms"
    timing: dict[str, Value] = field(default_factory=dict)  # attrs of the timing group
    checksums: dict[str, str] = field(default_factory=dict)
    tensors: dict[str, StoredTensor] = field(default_factory=dict)
    verification: dict[str, Verification] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)  # descriptions of the metrics, by name; any may have none
    files_read: dict[Path, str] = field(default_factory=dict)  # by the user's Python: SHA-256s, stored as data_files
    code: dict[str, dict[str, StoredTensor]] = field(default_factory=dict)  # by "INDEX:KERNEL", then by kind

    def stored_tensors(self) -> Iterator[StoredTensor]:
        for kinds in self.code.values():
            yield from kinds.values()
        holders: list[Outcome | Verification] = [self]
        for holder in holders:
            yield from holder.tensors.values()
            holders += (holder.verification if isinstance(holder, Outcome) else holder.parts).values()


@dataclass
class CaseRecord:
    case: str  # hash of config, sources and device model
    slot: str  # the same hash without the sources: a later case in a slot supersedes an earlier one
    config: str  # resolved YAML
    request: str  # unresolved YAML
    columns: dict[str, Value]  # summary columns known before the run: device, kernel, problem.*, swept keys, ...
    provenance: dict[str, Value]
    sources: dict[str, str]  # relative path -> text
    outcome: Outcome
    data_files: dict[str, str] = field(default_factory=dict)  # path as configured -> SHA-256 of an outside input
    swept: tuple[str, ...] = ()  # the columns that the sweep set; any others that vary follow from them
    objective: Objective = field(default_factory=Objective)  # a file follows that of its latest case
