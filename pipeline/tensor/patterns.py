"""Normal data with something awkward laid over its rows. A row is the last axis."""

from collections.abc import Callable

import numpy as np

OUTLIER = 1000.0
_LEAST_ROW = 2
_NEAR_TIE = 2.0**-21  # a few units in the last place of an f32


def _outliers(rows: np.ndarray, random: np.random.Generator) -> None:
    """One in each row: at its end, at its start or anywhere, by turns from the last row up."""
    count, length = rows.shape
    turn = np.arange(count)[::-1]
    places = np.choose(turn % 3, [length - 1, 0, random.integers(length, size=count)])
    rows[np.arange(count), places] = np.where(turn % 2, -OUTLIER, OUTLIER)


def _constant_rows(rows: np.ndarray, random: np.random.Generator) -> None:
    rows[:] = np.round(8 * rows[:, :1]) / 8  # so that long sums of them stay exact


def _masked(rows: np.ndarray, random: np.random.Generator) -> None:
    """Minus infinity over a row's start, its end, or here and there, by turns. No row is wholly masked."""
    count, length = rows.shape
    kept, masks = random.integers(length // 2, length, size=count), np.zeros(rows.shape, bool)
    place = np.arange(length, dtype=np.min_scalar_type(length))
    masks[0::3] = place < kept[0::3, None]
    masks[1::3] = place > length - 1 - kept[1::3, None]
    masks[2::3] = random.integers(2, size=masks[2::3].shape, dtype=bool) & (place != kept[2::3, None])
    np.copyto(rows, rows.dtype.type(-np.inf), where=masks)


def _ties(rows: np.ndarray, random: np.random.Generator) -> None:
    """Half are multiples of 1/4, zeros of either sign among them. The rest come in pairs that nearly tie."""
    rows[:, 0::2] = np.round(4 * rows[:, 0::2]) / 4
    near = rows[:, 3::4]
    near[:] = rows[:, 1::4][:, : near.shape[1]] * (1 + random.choice([-_NEAR_TIE, _NEAR_TIE], near.shape))


PATTERNS: dict[str, Callable[[np.ndarray, np.random.Generator], None]] = {
    "outliers": _outliers,
    "constant_rows": _constant_rows,
    "masked": _masked,
    "ties": _ties,
}


def with_pattern(kind: str, values: np.ndarray, key: int) -> np.ndarray:
    """Changes `values`, which are contiguous floats. Trailing axes of length 1 are no rows."""
    length = next((length for length in reversed(values.shape) if length >= _LEAST_ROW), 1)
    if values.size:
        PATTERNS[kind](values.reshape(-1, length), np.random.default_rng(key))
    return values
