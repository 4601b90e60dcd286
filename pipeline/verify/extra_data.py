"""Data that shows the bugs which normal data hides. docs/verification.md lists it, with what each finds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from pipeline.tensor.fill import Fill
from pipeline.tensor.spec import TensorSpec

_LEAST_SUM = 16  # terms; fewer are near enough to 1 as they are
_LEAST_DEVIATION = 0.01  # products of smaller values underflow in f16
_MOST_MASKED = 4
_NEAR_EPS = 0.002  # a deviation whose square lies between the usual values of eps, 1e-6 and 1e-5


@dataclass(frozen=True)
class ExtraData:
    name: str
    words: str  # for a message: "wrong on ..."
    fills: Mapping[str, Fill]  # of the tensors that it changes
    is_extreme: bool = False
    family: str = ""  # once one of a family has shown a fault, the rest can add nothing
    keeps_scale: bool = False  # an error that the usual data would allow is allowed, however small the results are

    @property
    def overrides(self) -> str:
        """The command line's words for this data."""
        usual = {field.name: field.default for field in fields(Fill) if field.name not in ("seed", "provider")}
        return " ".join(
            f"tensors.{name}.init.{key}={getattr(fill, key)}"
            for name, fill in self.fills.items()
            for key, default in usual.items()
            if getattr(fill, key) != default
        )


def extra_data(automatic: Mapping[TensorSpec, Fill], depth: float, gives_integers: bool) -> Iterator[ExtraData]:
    """For the inputs that the user left to us, the most telling first. `depth` is the terms in one output."""
    floats = [spec for spec, fill in automatic.items() if fill.kind == "normal" and spec.size]
    integers = [spec for spec in automatic if spec.dtype.is_integer and spec.size]
    # Shifting a norm's weights along with its data would only widen the allowance.
    main = [spec for spec in floats if 4 * spec.size >= max(each.size for each in floats)]

    def normal(specs: list[TensorSpec], **changes: Any) -> dict[str, Fill]:
        room = 2 * abs(changes.get("mean", 0))
        return {spec.name: replace(automatic[spec], **changes) for spec in specs if room < spec.dtype.highest}

    def whole_range(are_wide: bool) -> dict[str, Fill]:
        chosen = (spec for spec in integers if (spec.dtype.bits > 8) == are_wide and spec.dtype.bits > 1)
        return {each.name: replace(automatic[each], min=each.dtype.lowest, max=each.dtype.highest) for each in chosen}

    found = [
        ExtraData("whole_range", "the whole range of its narrow integers", whole_range(are_wide=False)),
        ExtraData("positive_mean", "data with a mean of 2", normal(main, mean=2)),
        ExtraData("negative", "data that is all negative", normal(floats, kind="uniform", min=-4, max=0)),
        ExtraData("small", "data with a deviation of 0.1", normal(floats, stddev=0.1)),
        ExtraData("negative_mean", "data with a mean of -2", normal(main, mean=-2)),
    ]
    for name, power in (("unit_products", 1 / 4), ("unit_sums", 1 / 2)) if depth >= _LEAST_SUM else ():
        deviation = float(f"{max(depth**-power, _LEAST_DEVIATION):.2g}")
        found.append(ExtraData(name, "data whose sums are about 1", normal(floats, stddev=deviation)))
    for mean in (200, -200, 10_000, -10_000):
        large = normal(main, mean=mean, stddev=abs(mean) // 200)
        found.append(ExtraData(f"near_{mean}".replace("-", "minus_"), f"values near {mean:,}", large, True, "large"))
    if len(main) > 1:  # so that products are negative
        opposed = normal(main[:1], mean=200) | normal(main[1:], mean=-200)
        found.append(ExtraData("opposed", "values near 200 against values near -200", opposed, True, "large"))
    real = [spec for spec in main if spec.dtype.kind == "float"]
    if len(main) == 1:  # products of two such inputs would turn on their last bits
        wide = normal([spec for spec in real if not spec.dtype.saturates], stddev=1000)
        found.append(ExtraData("wide", "data with a deviation of 1,000", wide, True, "large"))
    if gives_integers:
        found.append(ExtraData("ties", "ties and round values", normal(real, kind="ties"), True, "flat"))
    found += [
        ExtraData("outliers", "lone outliers", normal(real, kind="outliers"), True),
        ExtraData("constant_rows", "constant rows", normal(real, kind="constant_rows"), True, "flat"),
        ExtraData("zeros", "zeros", normal(main, kind="constant"), True, "flat"),
        ExtraData("whole_wide_range", "the whole range of its wide integers", whole_range(are_wide=True), True),
    ]
    # One at a time: minus infinity means something in scores or a mask, and makes NaN of anything else.
    maskable = sorted((spec for spec in floats if spec.dtype.kind == "float"), key=lambda spec: -spec.size)
    for spec in (spec for spec in maskable[:_MOST_MASKED] if not spec.dtype.saturates):
        masked = normal([spec], kind="masked")
        found.append(ExtraData(f"masked_{spec.name}", f"minus infinity in {spec.name}", masked, True, "masked"))
    if depth >= _LEAST_SUM:
        tiny = normal(main, stddev=_NEAR_EPS)
        found.append(ExtraData("tiny", f"data with a deviation of {_NEAR_EPS}", tiny, True, "flat", keeps_scale=True))
    return (data for data in found if data.fills)
