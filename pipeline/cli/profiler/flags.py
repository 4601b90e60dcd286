"""The syntax of cutlass_profiler's command line."""

import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from pipeline.errors import ConfigError, suggestion

MAX_PROBLEMS = 100_000

T = TypeVar("T")

_ALIASES = {
    "function": "operation",
    "operation_names": "kernels",
    "epilogue::alpha": "alpha",
    "epilogue::beta": "beta",
    "accumulator-type": "accum",
    "opcode-class": "op_class",
    "threadblock-stages": "stages",
    "minimum-compute-capability": "min_cc",
    "maximum-compute-capability": "max_cc",
    "runtime-input-datatype::a": "runtime_input_datatype_a",
    "runtime-input-datatype::b": "runtime_input_datatype_b",
    "groups": "g",
    "iterator_algo": "iterator_algorithm",
    **{f"input_{axis}": axis for axis in "nhwc"},
    **{f"filter_{axis}": axis for axis in "krs"},
    **{f"output_{axis}": axis for axis in "pq"},
    # The tool's help and manual give these three, though it does not read them.
    "device": "devices",
    "initialization": "initialization-enabled",
    "sort-results": "sort-results-flops-per-byte",
    **{
        name.replace("_", "-"): name
        for name in (
            "split_k_slices", "split_k_mode", "batch_count", "raster_order", "swizzle_size", "use_pdl",
            "enable_sm90_mixed_dtype_shuffle_test", "eq_gemm_provider",
            "scale_vec_size_m", "scale_vec_size_n", "scale_vec_size_k",
        )
    },
    **{
        f"{long}::{axis}": short.format(axis)
        for axis in "mnk"
        for long, short in {
            "problem-size": "{}",
            "threadblock-shape": "cta_{}",
            "cluster-shape": "cluster_{}",
            "cluster-shape-fallback": "cluster_{}_fallback",
            "warp-count": "warps_{}",
            "instruction-shape": "inst_{}",
        }.items()
    },
}  # fmt: skip


class Flags:
    """Remembers which flags were read, so that none can be passed over in silence."""

    def __init__(self, argv: Sequence[str]) -> None:
        self.overrides = [word for word in argv if not word.startswith("--")]
        if stray := [word for word in self.overrides if "=" not in word and not word.startswith("~")]:
            raise ConfigError(f"{stray[0]}: flags are written --name=value, with no space.")
        self._values: dict[str, list[str]] = {}
        self._as_typed: dict[str, str] = {}
        self._asked_for: set[str] = set()
        for word in argv:
            if word.startswith("--"):
                typed, _, value = word[2:].partition("=")
                name = _ALIASES.get(typed, typed)
                self._values.setdefault(name, []).append(value)
                self._as_typed[name] = typed

    def __contains__(self, name: str) -> bool:
        self._asked_for.add(name)
        return name in self._values

    def typed(self, name: str) -> str:
        return f"--{self._as_typed.get(name, name)}"

    def refuse_unread(self, operation: str) -> None:
        for name in self._values:
            if name not in self._asked_for:
                known = [f"--{other}" for other in sorted({*self._asked_for, *_ALIASES})]
                advice = suggestion(f"--{name}", known)
                advice = advice if advice.startswith("Did") else "See kernelbed profiler --help."
                raise ConfigError(f"{self.typed(name)}: no such flag for {operation}. {advice}")

    def text(self, name: str, default: str = "") -> str:
        if name in self and not self._values[name][-1]:
            raise ConfigError(f"{self.typed(name)}: this needs a value, as in {self.typed(name)}=VALUE.")
        return self._values[name][-1] if name in self else default

    def switch(self, name: str, default: bool = False) -> bool:
        if name not in self:
            return default
        return self.choose(name, self._values[name][-1] or "1", {"1": True, "true": True, "0": False, "false": False})

    def choice(self, name: str, choices: Mapping[str, T], default: str) -> T:
        return self.choose(name, self.text(name, default), choices)

    def choose(self, name: str, word: str, choices: Mapping[str, T]) -> T:
        for spelling, meaning in choices.items():
            if spelling.lower() == word.lower():
                return meaning
        raise ConfigError(f"{self.typed(name)}: {word} is not supported. {suggestion(word, choices)}")

    def items(self, name: str) -> list[str]:
        if not self.text(name):
            return []
        return [item.strip() for value in self._values[name] for item in value.split(",")]

    def convert(self, name: str, word: str, kind: Callable[[str], T]) -> T:
        try:
            return kind(word)
        except ValueError:
            noun = "a whole number" if kind is int else "a number"
            raise ConfigError(f"{self.typed(name)}: {word!r} is not {noun}.") from None

    def integer(self, name: str) -> int | None:
        return self.convert(name, self.text(name), int) if name in self else None

    def scalars(self, name: str) -> list[float]:
        if any(":" in item for item in self.items(name)):
            raise ConfigError(f"{self.typed(name)}: this takes no range. List the values, as in 0,1.5.")
        return [self.convert(name, item, float) for item in self.items(name)]

    def integers(self, name: str, seed: int = 0) -> list[int]:
        values: list[int] = []
        for item in self.items(name):
            head, *rest = item.split(":")
            is_random = head in ("rand", "randlg2")
            numbers = [self.convert(name, part, int) for part in (rest if is_random else [head, *rest])]
            values += self._drawn(name, head, numbers, seed) if is_random else self._stepped(name, numbers)
            check_count(self.typed(name), len(values))
        return values

    def _stepped(self, name: str, numbers: list[int]) -> Iterable[int]:
        first, last, step = [*numbers, 1][:3] if len(numbers) > 1 else (numbers[0], numbers[0], 1)
        if len(numbers) > 3 or step < 1 or last < first:
            raise ConfigError(f"{self.typed(name)}: a range is first:last[:step], and must rise.")
        check_count(self.typed(name), (last - first) // step + 1)
        return range(first, last + 1, step)

    def _drawn(self, name: str, kind: str, numbers: list[int], seed: int) -> Iterable[int]:
        low, high, count, multiple = [*numbers, 1][:4] if len(numbers) in (3, 4) else (0, 0, 0, 0)
        if min(low, count, multiple) < 1 or not -(-low // multiple) <= high // multiple < 2**63:
            raise ConfigError(
                f"{self.typed(name)}: write {kind}:min:max:count[:multiple], all above 0, with a multiple in the range."
            )
        check_count(self.typed(name), count)
        low, high = -(-low // multiple), high // multiple
        generator = random.Random(f"{seed} {name}")
        if kind == "rand":
            return [generator.randint(low, high) * multiple for _ in range(count)]
        return [round(2 ** generator.uniform(math.log2(low), math.log2(high))) * multiple for _ in range(count)]


def check_count(what: str, count: int) -> None:
    if count > MAX_PROBLEMS:
        raise ConfigError(f"{what}: {count:,} problems are more than the limit of {MAX_PROBLEMS:,}. Split the run.")
