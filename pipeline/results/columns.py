"""What a measured column says of itself, so that tables and pages can show one that they have never heard of."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    description: str
    # A duration is in ms. A flag that has its better value, and a status of passed, go without saying.
    format: Literal["number", "count", "duration", "ratio", "share", "error", "flag", "status"] = "number"
    better: Literal["lower", "higher"] | None = None  # a column that has one can be plotted
    in_table: bool = False
    line: str = ""  # the label of the line that shows it in one case's detail
    phrase: str = ""  # its words on that line, with {} for its value and {NAME} for another; else value, then title


def by_name(*columns: Column) -> dict[str, Column]:
    return {column.name: column for column in columns}


def baseline_columns(name: str, title: str) -> dict[str, Column]:
    key, line = f"baselines.{name}", f"vs {title}"
    return by_name(
        Column(
            f"{key}.ratio", line, f"{title}'s time over the kernel's", "ratio", "higher", True, line, "{} its speed"
        ),
        Column(f"{key}.time_ms", title, f"{title}'s median time", "duration", line=line, phrase=f"{title} takes {{}}"),
        Column(f"{key}.status", title, f"How {title} itself fared", "status", None, True, line, "{}"),
    )


def stand_in_column(name: str, title: str) -> dict[str, Column]:
    description = f"What {title} computed, since it cannot do all of the problem"
    return by_name(
        Column(
            f"baselines.{name}.computes",
            f"{title} does",
            description,
            "status",
            None,
            True,
            f"vs {title}",
            "it does {}",
        )
    )


# The bed's own columns need no describing: files older than descriptions have most of them.
SPEED = by_name(
    Column("time_ms", "time", "The median of the samples", "duration", "lower", True),
    Column("kernel_time_ms", "kernel time", "The kernels' own duration, without the events' cost", "duration", "lower"),
    Column("launches", "launches", "The kernels, copies and memsets of one run", "count"),
    Column("tflops", "TFLOP/s", "The declared flops over the time", "number", "higher", True, "speed"),
    Column("gbps", "GB/s", "The declared bytes over the time", "number", "higher", True, "speed"),
    Column(
        "peak_share",
        "share of peak",
        "The share reached of the card's nearer limit",
        "share",
        "higher",
        line="speed",
        phrase="{} of peak {peak_limit}",
    ),
    Column("peak_limit", "limit", "Which limit peak_share is a share of"),
    Column(
        "bandwidth_share",
        "share of bandwidth",
        "The share reached of the card's bandwidth",
        "share",
        "higher",
        line="speed",
        phrase="{} of peak bandwidth (the arithmetic peak is not known)",
    ),
)
ERRORS = by_name(
    Column(
        "allowance_used",
        "allowance used",
        "The largest error, as a share of what its element is allowed",
        "share",
        "lower",
        in_table=True,
        line="error",
        phrase="{} of the allowance",
    ),
    Column("max_abs_error", "max error", "The largest error", "error", "lower", True, "error", "{} max abs"),
    Column(
        "deterministic",
        "deterministic",
        "Runs gave the same bits",
        "flag",
        "higher",
        False,
        "error",
        "not deterministic",
    ),
    Column(
        "sanitized",
        "sanitized",
        "The share of the blocks that the sanitizer followed to their end",
        "share",
        line="sanitizer",
        phrase="followed {} of the blocks to their end",
    ),
)
RESOURCES = by_name(
    Column("registers", "registers", "A thread's registers", "count", "lower", line="resources"),
    Column("spill_bytes", "bytes spilled", "A thread's local memory", "count", "lower", line="resources"),
    Column("shared_bytes", "bytes shared", "A block's shared memory", "count", "lower", line="resources"),
    Column("occupancy", "occupancy", "The share of an SM's warps that fit", "share", "higher", line="resources"),
    Column("tensor_instructions", "tensor-core instructions", "How many the machine code holds", "count", line="code"),
    Column(
        "local_instructions",
        "local-memory instructions",
        "How many the machine code holds",
        "count",
        "lower",
        line="code",
    ),
    Column("machine_code", "machine code", "A digest of the instructions"),
)

# From when there was one baseline. Whichever name a value is given under, it is written and read under both.
OLD_NAMES = {
    "baselines.cublas.time_ms": "cublas_time_ms",
    "baselines.cublas.ratio": "cublas_ratio",
    "baselines.cublas.samples_ms": "cublas_samples_ms",
    "baselines.cublas": "cublas",
}
OLD_ALWAYS_MEASURED = OLD_NAMES["baselines.cublas.time_ms"]
_OLD_BASELINE = baseline_columns("cublas", "cuBLAS")
_TWINS = OLD_NAMES | {old: new for new, old in OLD_NAMES.items()}


def with_both_names(values: Mapping[str, T]) -> dict[str, T]:
    return {**values, **{twin: values[name] for name, twin in _TWINS.items() if name in values and twin not in values}}


def without_old_names(values: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in with_both_names(values).items() if name not in OLD_NAMES.values()}


def all_columns(described: Mapping[str, Column]) -> dict[str, Column]:
    """The described columns among those that need no describing, in the order in which they are shown."""
    return {**SPEED, **_OLD_BASELINE, **described, **ERRORS, **RESOURCES, **described}
