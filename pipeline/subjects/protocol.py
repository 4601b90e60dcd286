"""A subject is what computes an operation: it binds to tensors, and gives work to put on the stream."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pipeline.compiler.program import Binary, Build
from pipeline.device.launch import Launch
from pipeline.device.protocol import Device, Work
from pipeline.errors import Status
from pipeline.tensor.fill import Fill
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec

Role = Literal["input", "output", "inout", "workspace"]
Params = Mapping[str, int | float | str | bool | None]


@dataclass(frozen=True)
class TensorPlan:
    spec: TensorSpec
    role: Role
    fill: Fill | None = None  # None: it starts poisoned
    persistent: bool = False  # a filled workspace that the kernel resets itself, so it is not restored between launches
    is_stored: bool = False  # a subject's workspace that the results file keeps, as it does the config's tensors


@dataclass(frozen=True)
class Site:
    """Where a subject is to run."""

    device: Device
    tensors: Mapping[str, TensorRef]
    allocate: Callable[[TensorSpec], TensorRef]  # memory that lives as long as the work is used
    binaries: Mapping[Build, Binary] = field(default_factory=dict)
    # The best of a library's candidates. The choice is remembered under the key.
    fastest: Callable[[Hashable, Sequence[Work]], Work] = lambda key, candidates: candidates[0]
    # Around a user's Python that may compile: it has the compiler's time limit, and the files that it reads are noted.
    compiling: Callable[[str], AbstractContextManager] = nullcontext
    running: Callable[[], AbstractContextManager] = nullcontext  # around a trial run: it has the kernel's time limit


class Staged:
    """Work that was costly to bind, and serves for any data in the same tensors. Only `run` is timed."""

    def __init__(self, run: Work, collect: Work, obstacle: str = "") -> None:
        self._run, self._collect, self._has_run = run, collect, False
        self.obstacle = obstacle  # why `run` cannot be queued ahead of a GPU, if it cannot

    def __call__(self) -> None:
        self.run()
        self.collect()

    def run(self) -> None:
        self._run()
        self._has_run = True

    def collect(self) -> None:
        """Moves the last run's outputs into their tensors."""
        if self._has_run:
            self._has_run = False
            self._collect()


@dataclass(frozen=True)
class Subject:
    """Planned as plain data, in the parent. Only `bind` touches a device."""

    name: str
    launches: tuple[Launch, ...] = ()  # those that the bed compiles for it
    params: Params = field(default_factory=dict, hash=False)  # every tunable's value, chosen or given
    workspace: tuple[TensorPlan, ...] = ()
    files: tuple[Path, ...] = field(default=(), kw_only=True)  # its sources, beside those of its launches

    def bind(self, site: Site) -> Work:
        """A call that queues one run. Raises NotSupported, with the reason, if it cannot run here."""
        raise NotImplementedError

    def describe(self) -> str:
        """What ran, for the record: a library gives its version."""
        return self.name


@dataclass(frozen=True, kw_only=True)
class Unfit(Subject):
    """Stands for a baseline that is known not to run."""

    status: Status
    message: str
