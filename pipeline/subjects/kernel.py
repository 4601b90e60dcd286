"""A kernel ready to run, whether built in or a user's: its launches and the memory they need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pipeline.device.launch import Launch
from pipeline.tensor.fill import Fill
from pipeline.tensor.spec import TensorSpec

Role = Literal["input", "output", "inout", "workspace"]
Params = Mapping[str, int | float | str | bool | None]
Math = Literal["simt", "tensor_op"]


@dataclass(frozen=True)
class TensorPlan:
    spec: TensorSpec
    role: Role
    fill: Fill | None = None  # None: it starts poisoned
    persistent: bool = False  # a filled workspace that the kernel resets itself, so it is not restored between launches


@dataclass(frozen=True)
class PartialSum:
    """A workspace of D's shape that holds A @ B over the k with `start <= k % period < start + width`."""

    tensor: str
    period: int
    start: int
    width: int


@dataclass(frozen=True)
class KernelPlan:
    name: str
    launches: tuple[Launch, ...]  # in order, timed together
    params: Params = field(default_factory=dict)  # every tunable's value, chosen or given
    workspace: tuple[TensorPlan, ...] = ()
    math: Math = "simt"  # which error bound a GEMM is held to
    partials: tuple[PartialSum, ...] = ()
