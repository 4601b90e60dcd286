"""A description of a tensor's initial values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

FillKind = Literal[
    "uniform", "normal", "integers", "sequential", "identity", "constant", "sparse_meta", "file", "function",
    "outliers", "constant_rows", "masked", "ties", "offsets",
]  # fmt: skip


@dataclass(frozen=True)
class Fill:
    """With the tensor's name, shape and type, it decides every value. None takes the type's default."""

    kind: FillKind
    seed: int = 0
    provider: Literal["device", "host"] = "device"
    min: int | float | None = None  # uniform, integers (inclusive)
    max: int | float | None = None
    mean: float = 0  # normal
    stddev: float = 1
    start: int | float = 0  # sequential, by logical index
    delta: int | float = 1
    value: int | float = 0  # constant; offsets: the last
    group_rows: tuple[int, ...] = ()  # offsets: in place of a random deal
    density: float = 1  # random kinds: the share of elements that are not set to zero
    scale: int | None = None  # uniform, normal: round to multiples of 2^-scale
    element_bits: int = 16  # sparse_meta: of the sparse operand
    path: Path | None = None  # file: .npy or HDF5; function: the Python file
    name: str | None = None  # file: the HDF5 dataset; function: its name
    arguments: tuple[tuple[str, object], ...] = ()  # function: problem values that it may ask for by name
    digest: str = ""  # of the file at `path`, so that equal fills mean equal values
