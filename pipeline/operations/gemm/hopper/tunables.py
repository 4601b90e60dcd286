"""The Hopper kernel's tunables: their names, the values that they may have, and those of a variant."""

from pipeline.errors import ConfigError, NotSupported, suggestion
from pipeline.operations.gemm.hopper.variant import (
    EPILOGUES,
    SCHEDULES,
    Variant,
)
from pipeline.operations.gemm.hopper.view import LARGEST_EXTENT
from pipeline.subjects.protocol import Params

TUNABLES = (
    *("tile_m", "tile_n", "tile_k", "stages", "cluster_m", "cluster_n"),
    *("schedule", "split_k", "epilogue", "swap", "group", "realign"),
)
_WORDS = {"schedule": SCHEDULES, "epilogue": EPILOGUES, "realign": ("none", "A", "B")}


def check_tunables(params: Params) -> None:
    for name, value in params.items():
        _check_value(name, value)


def tunables_of(variant: Variant) -> Params:
    of_view: Params = {"swap": variant.view.swapped, "realign": variant.view.realign}
    values = {name: of_view[name] if name in of_view else getattr(variant, name) for name in TUNABLES}
    return values | {"any_m": True} if variant.anchor else values


def _check_value(name: str, value: object) -> None:
    key = f"kernel.params.{name}"
    if name in _WORDS:
        if value not in _WORDS[name]:
            raise ConfigError(f"{key}: there is no {name} {value}. {suggestion(str(value), _WORDS[name])}")
    elif name in ("swap", "any_m"):
        if value not in (False, True):
            raise ConfigError(f"{key}: {value!r} is neither true nor false.")
    elif not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise ConfigError(f"{key}: {value!r} is not a count. Use a whole number from 1, or leave it out.")
    elif value > LARGEST_EXTENT:
        raise NotSupported(f"{key}: {value} is more than any device takes. Use a smaller value.")
