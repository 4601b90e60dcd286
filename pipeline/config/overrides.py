"""KEY=VALUE words in Hydra's override grammar, as plain values and sweep axes."""

import math
import random
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from pipeline.config.groups import Groups
from pipeline.config.tree import ABSENT
from pipeline.config.yaml_text import MAX_DEPTH, parse
from pipeline.errors import ConfigError

MAX_OVERRIDE_CHARACTERS = 100_000
MAX_SHUFFLED = 1_000_000

_MOST_PROBES = 100
_KEY = re.compile(r"(\+{0,2}|~)([\w$-]+(?:[./][\w$-]+)*)(@[\w.]*)?")
_HYDRA_CALL = re.compile(r"\s*(range|choice|interval|glob|sort|shuffle|tag|int|float|str|bool)\(")


@dataclass(frozen=True)
class Axis:
    key: str
    values: Sequence[Any]  # lazy for a range; empty for an interval
    is_group: bool = False
    interval: tuple[float, float, bool] | None = None  # low, high, and whether it is logarithmic

    @cached_property
    def probes(self) -> Sequence[Any]:
        """The values that must be valid for all to be, starting with the first."""
        if self.interval:
            return self.interval[:2]
        if isinstance(self.values, range | FloatRange):
            return [self.values[index] for index in (0, min(1, len(self.values) - 1), -1)]
        if len(self.values) > _MOST_PROBES and all(type(value) is int for value in self.values):
            return [self.values[0], min(self.values), max(self.values)]
        return self.values


@dataclass(frozen=True)
class FloatRange(Sequence[float]):
    start: Decimal
    step: Decimal
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self.length)[index]
        if isinstance(chosen, range):
            return FloatRange(self.start + chosen.start * self.step, chosen.step * self.step, len(chosen))
        return float(self.start + chosen * self.step)


@dataclass(frozen=True)
class Override:
    key: str
    value: Any  # an Axis for a sweep, ABSENT for ~key
    is_addition: bool = False


def parse_override(word: str, groups: Groups) -> Override:
    left, has_value, text = word.partition("=")
    if not (match := _KEY.fullmatch(left.strip())) or not (has_value or match[1] == "~"):
        raise ConfigError(f"{word[:200]}: this is not KEY=VALUE. Write it with no spaces around the =.")
    prefix, key, package = match.groups()
    if package:
        raise ConfigError(f"{left}: Hydra's @package is not supported. Write {key}={text}.")
    if len(word) > MAX_OVERRIDE_CHARACTERS:
        raise ConfigError(f"{key}: longer than the limit of {MAX_OVERRIDE_CHARACTERS:,} characters for an override.")
    if key.count(".") + _nesting(text) > MAX_DEPTH:
        raise ConfigError(f"{key[:200]}: nested deeper than the limit of {MAX_DEPTH} levels.")
    return Override(key, ABSENT if prefix == "~" else _value(key, text, groups), prefix.startswith("+"))


def _nesting(text: str) -> int:
    depth = deepest = 0
    for bracket in re.findall(r"[][(){}]", text):
        depth = depth + 1 if bracket in "[({" else max(depth - 1, 0)
        deepest = max(deepest, depth)
    return deepest


def _value(key: str, text: str, groups: Groups) -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, RangeSweep
    from hydra.errors import HydraException

    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except (HydraException, ValueError) as error:
        return _outside_the_grammar(key, text, error)
    value = override.value()
    is_group = key in groups.options
    if isinstance(value, IntervalSweep):
        low, high = float(value.start or 0), float(value.end or 0)
        if not -math.inf < low < high < math.inf or ("log" in value.tags and low <= 0):
            raise ConfigError(f"{key}: {text} must rise between finite ends, and from above 0 if it is logarithmic.")
        end = int if isinstance(value.start, int) else float
        return Axis(key, (), interval=(end(low), end(high), "log" in value.tags))
    if isinstance(value, Glob):
        values: Sequence[Any] = value.filter(list(groups.options.get(key, ())))
    elif isinstance(value, RangeSweep):
        values = _range(key, text, value.start, value.stop, value.step)
    elif isinstance(value, ChoiceSweep):
        values = [override._convert_value(item) for item in value.list]
    else:
        return value
    if not values:
        raise ConfigError(f"{key}: {text} holds no values. A range leaves out its end; glob is for groups.")
    if getattr(value, "shuffle", False):
        if len(values) > MAX_SHUFFLED:
            raise ConfigError(f"{key}: {len(values):,} values are more than the limit of {MAX_SHUFFLED:,} to shuffle.")
        values = random.sample(values, len(values))
    return Axis(key, values, is_group)


def _range(key: str, text: str, *ends_and_step: Any) -> Sequence[Any]:
    start, stop, step = (Decimal(str(item)) for item in ends_and_step)
    if not step or not all(item.is_finite() for item in (start, stop, step)):
        raise ConfigError(f"{key}: {text} needs finite ends and a step other than 0.")
    if (length := max(math.ceil((stop - start) / step), 0)) > sys.maxsize:
        raise ConfigError(f"{key}: {text} holds {Decimal(length):.2e} values, past the limit of {sys.maxsize:.1e}.")
    is_whole = all(isinstance(item, int) for item in ends_and_step)
    return range(*ends_and_step) if is_whole else FloatRange(start, step, length)


def _outside_the_grammar(key: str, text: str, error: Exception) -> Any:
    """Hydra wants quotes around ceil_div(n, B), gemm<M, N> and many paths. With one reading, they are not needed."""
    if _HYDRA_CALL.match(text):
        raise ConfigError(f"{key}: cannot read {text}. {str(error).splitlines()[0]}")
    if text.startswith(("[", "{")):
        return parse(text, key)
    if (
        text.startswith(("'", '"'))
        or "," in re.sub(r"\(.*\)|<.*>|\[.*\]", "", text)
        or re.search(r"[)>],\w+[(<]", text)
    ):
        raise ConfigError(f"""{key}: cannot read {text}. Put quotes around each value, as in "{key}='a<1>','b<2>'".""")
    return text
