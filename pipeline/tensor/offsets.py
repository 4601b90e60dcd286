"""Offsets that deal rows unevenly among groups, as a router deals tokens among experts."""

import re

import numpy as np

from pipeline.errors import ConfigError
from pipeline.tensor.fill import Fill
from pipeline.tensor.spec import TensorSpec

_EVENNESS = 4  # of the gamma distribution of the groups' popularity: its deviation is half its mean


def listed_rows(value: object, key: str) -> tuple[int, ...]:
    """Each group's rows, if `value` lists them. Expressions are too short for hundreds of groups."""
    if not (text := str(value).strip()).startswith("["):
        return ()
    if not re.fullmatch(r"\[\s*\d{1,18}(\s*,\s*\d{1,18})*\s*\]", text):
        raise ConfigError(f'{key}: this is no list of whole numbers. Give each group\'s rows, as in "[16, 0, 8]".')
    return tuple(map(int, text[1:-1].split(",")))


def check_offsets(spec: TensorSpec, fill: Fill) -> None:
    key = f"tensors.{spec.name}.init"
    if not spec.dtype.is_integer:
        raise ConfigError(f"{key}: offsets are whole numbers, and this holds {spec.dtype}. Use dtype s32.")
    if not 0 <= fill.value <= (most := min(int(spec.dtype.highest), 2**63 - 1)) or fill.value % 1:
        raise ConfigError(f"{key}.value: {fill.value} is no count of rows. Use a whole number from 0 to {most}.")
    if fill.group_rows and len(fill.group_rows) != spec.size:
        raise ConfigError(
            f"{key}.value: it lists {len(fill.group_rows)} groups, and there are {spec.size}. Match them."
        )
    if not 0 <= fill.density <= 1:
        raise ConfigError(f"{key}.density: {fill.density} is not a share. Use a number from 0 to 1.")


def deal_offsets(spec: TensorSpec, fill: Fill, key: int) -> np.ndarray:
    """The row at which each group ends. Only `density` of the groups get any, but at least one does."""
    if fill.group_rows:
        return np.cumsum(fill.group_rows).reshape(spec.shape)
    random, groups = np.random.default_rng(key), max(spec.size, 1)
    popularity = random.gamma(_EVENNESS, size=groups)
    popularity[random.permutation(groups)[max(round(fill.density * groups), 1) :]] = 0
    rows = random.multinomial(int(fill.value), popularity / popularity.sum())
    return rows.cumsum()[: spec.size].reshape(spec.shape)
