"""The typed config of one case. docs/config.md describes every key."""

from dataclasses import dataclass, field, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pipeline.config.operations import known_operations, operations_by_builtin
from pipeline.config.sweep_schema import SweepConfig

Value = bool | int | float | str | None
Expr = int | float | str  # a number, or an expression over `problem` and `kernel.params`
Dims = Expr | list[Expr]

InitKind = Literal[
    "auto", "integers", "uniform", "normal", "sequential", "identity", "constant", "sparse_meta", "file", "function",
    "outliers", "constant_rows", "masked", "ties", "offsets", "none",
]  # fmt: skip

# The parts of the schema that the operations give.
if TYPE_CHECKING:
    Builtin = str
    ReferenceName = str

    class Claims: ...
else:
    Builtin = Literal[*operations_by_builtin()]
    ReferenceName = Literal[*(name for keys in known_operations().values() for name in keys.references)]
    Claims = make_dataclass(
        "Claims",
        [(name, keys.claim | None, None) for name, keys in known_operations().items()],
        frozen=True,
        kw_only=True,
    )


@dataclass(frozen=True, kw_only=True)
class DeviceConfig:
    kind: Literal["auto", "cuda", "host"] = "auto"
    ids: list[int] | None = None  # None: every local GPU of the first one's model
    arch: str = "sm_90"  # the architecture that the host device stands in for
    timeout_s: float = 60  # the longest wait for the kernel under test


@dataclass(frozen=True, kw_only=True)
class Distribution:
    kind: InitKind = "auto"
    min: Expr | None = None
    max: Expr | None = None
    mean: Expr = 0
    stddev: Expr = 1
    start: Expr = 0
    delta: Expr = 1
    value: Expr | None = None
    density: Expr = 1
    scale: int | None = None
    element_bits: int = 16
    path: str | None = None
    dataset: str | None = None
    function: str | None = None  # "file.py:name"


@dataclass(frozen=True, kw_only=True)
class InitConfig(Distribution):
    enabled: bool = True
    provider: Literal["device", "host"] = "device"


@dataclass(frozen=True, kw_only=True)
class TensorConfig:
    dtype: str | None = None
    extent: Dims | None = None
    layout: str | None = None
    stride: Dims | None = None
    batch: Expr | None = None
    batch_stride: Expr | None = None
    role: Literal["input", "output", "inout", "workspace"] | None = None
    init: Distribution | None = None
    persistent: bool = False


@dataclass(frozen=True, kw_only=True)
class ForEachConfig:
    functor: str
    over: str  # a tensor's name
    mode: Literal["tensor", "diagonal", "block"] = "tensor"
    start: Expr | None = None
    end: Expr | None = None


@dataclass(frozen=True, kw_only=True)
class LaunchConfig:
    source: str | None = None
    entry: str | None = None
    launcher: str | None = None  # a host function, in place of the entry, the grid and the block
    for_each: ForEachConfig | None = None
    grid: Dims | None = None
    block: Dims | None = None
    cluster: Dims | None = None
    shared_memory: Expr = 0
    cooperative: bool = False
    overlap: bool = False
    args: list[Any] = field(default_factory=list)
    constants: dict[str, Any] = field(default_factory=dict)
    defines: dict[str, Value] | list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class KernelConfig(LaunchConfig):
    builtin: Builtin | None = None
    python: str | None = None  # "file.py:name"
    arrays: Literal["numpy", "torch", "cupy"] = "numpy"  # what that function is given
    name: str | None = None
    params: dict[str, Value] = field(default_factory=dict)
    compiler: Literal["nvrtc", "nvcc"] | None = None  # None: NVRTC, or for another kernel of its file the tested one's
    options: list[str] = field(default_factory=list)
    include_dirs: list[str] = field(default_factory=list)
    force_include: str | list[str] = field(default_factory=list)
    launches: list[LaunchConfig] = field(default_factory=list)
    compile_timeout_s: float = 300


@dataclass(frozen=True, kw_only=True)
class ToleranceConfig:
    atol: float = 0
    rtol: float = 0


@dataclass(frozen=True, kw_only=True)
class StoredConfig:
    path: str
    dataset: str | None = None


@dataclass(frozen=True, kw_only=True)
class VerifyConfig(Claims):
    enabled: bool = True
    expect: dict[str, Expr] = field(default_factory=dict)
    function: str | None = None
    kernel: KernelConfig | None = None
    stored: dict[str, StoredConfig] = field(default_factory=dict)
    references: list[ReferenceName] | None = None  # None: the operation's usual ones
    tolerance: dict[str, ToleranceConfig] = field(default_factory=dict)
    region: dict[str, str | list[str]] = field(default_factory=dict)  # NumPy slices: "1:-1, 1:-1"
    check: str | None = None  # "file.py:name"
    arrays: Literal["numpy", "torch", "cupy"] = "numpy"  # what `function` and `check` are given
    thorough: Literal["auto", "all", "none"] = "auto"
    sanitizer: Literal["host", "nvidia", "none"] = "host"
    sanitizer_budget: int = 12_000_000  # in a warp's instructions
    strict: bool = False  # a warning of the thorough checks fails the case
    repeats: int = 2  # launches checked in each pass
    timeout_s: float = 3600  # the longest wait for a reference, or any other Python of the user's


@dataclass(frozen=True, kw_only=True)
class TimingConfig:
    enabled: bool = True
    mode: Literal["cold", "warm", "sustained", "once"] = "cold"
    warmup: int = 3
    samples: int | None = None  # a fixed count, in place of the stopping rule
    min_samples: int = 10
    max_samples: int = 1000
    precision: float = 0.005  # stop when the median's interval is this share of it, each way
    budget_s: float = 0.5
    sustain_s: float = 1  # sustained mode: the load before the first sample
    kernel_time: bool = True  # on a GPU, trace a few more runs for kernel_time_ms
    baseline: bool = True  # race the operation's usual baselines too
    flops: Expr | None = None
    bytes: Expr | None = None


@dataclass(frozen=True, kw_only=True)
class ProfileConfig:
    counters: bool = False
    metrics: list[str] = field(default_factory=list)  # more of a GPU's, by ncu's names; any turns counters on
    energy: bool = False
    window_s: float = 2  # the load that energy is read over

    @property
    def is_on(self) -> bool:
        return self.counters or self.energy or bool(self.metrics)


@dataclass(frozen=True, kw_only=True)
class OutputConfig:
    path: str | None = None
    tensors: Literal["auto", "all", "none"] = "auto"
    resume: bool = False
    compression: Literal["auto", "gzip", "none"] = "auto"


@dataclass(frozen=True, kw_only=True)
class Config:
    folder: Path  # what relative paths start from; no config key
    seed: int = 2019
    operation: str | None = None  # "file.py:name"; None: as kernel.builtin or a claim under verify says
    problem: dict[str, Value] = field(default_factory=dict)
    device: DeviceConfig = field(default_factory=DeviceConfig)
    tensors: dict[str, TensorConfig] = field(default_factory=dict)
    init: InitConfig = field(default_factory=InitConfig)
    kernel: KernelConfig = field(default_factory=KernelConfig)
    baselines: dict[str, KernelConfig | None] = field(default_factory=dict)  # None: left out
    verify: VerifyConfig = field(default_factory=VerifyConfig)
    timing: TimingConfig = field(default_factory=TimingConfig)
    profile: ProfileConfig = field(default_factory=ProfileConfig)
    instruments: list[str] = field(default_factory=list)  # each "file.py:name"
    output: OutputConfig = field(default_factory=OutputConfig)
    sweep: SweepConfig = field(default_factory=SweepConfig)
    stages: list[dict[str, Any]] = field(default_factory=list)  # each has a _target_
