"""2:4 structured sparsity (1:2 for 32-bit elements). Metadata is u16 words of nibbles, lowest first, in logical order.

A nibble covers four 16-bit halves of a row. Bits 0-1 say where the first kept half goes, and bits 2-3 the second.
"""

import numpy as np

VALID_NIBBLES = {16: (0x4, 0x8, 0x9, 0xC, 0xD, 0xE), 32: (0x4, 0xE)}  # by the bits of an element
_SHIFTS = np.arange(0, 16, 4, dtype=np.uint16)


def expand(compressed: np.ndarray, meta: np.ndarray, element_bits: int | None = None) -> np.ndarray:
    """The dense matrix, twice as wide. `element_bits` is needed only if the values have been widened."""
    bits = element_bits or _element_bits(compressed)
    nibbles = (meta.astype(np.uint16)[..., None] >> _SHIFTS & 0xF).reshape(*meta.shape[:-1], 4 * meta.shape[-1])
    if not np.isin(nibbles, VALID_NIBBLES[bits]).all():
        raise ValueError(f"the metadata holds a pattern that is not valid for {bits}-bit elements")
    places = _places(nibbles, bits)
    dense = np.zeros((*nibbles.shape, 2 * places.shape[-1]), compressed.dtype)
    np.put_along_axis(dense, places, compressed.reshape(places.shape), axis=-1)
    return dense.reshape(*compressed.shape[:-1], 2 * compressed.shape[-1])


def compress(dense: np.ndarray, element_bits: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The kept values and their metadata. A group with too few values that are not zero keeps its first zeros too."""
    bits = element_bits or _element_bits(dense)
    width = 64 // bits
    *rows, columns = dense.shape
    if columns % (4 * width):
        raise ValueError(f"{columns} columns do not fill whole metadata words: use a multiple of {4 * width}")
    groups = dense.reshape(*rows, columns // width, width)
    if ((groups != 0).sum(axis=-1) > width // 2).any():
        raise ValueError(f"more than {width // 2} of {width} neighbouring values are not zero")
    places = np.sort(np.argsort(groups == 0, axis=-1, kind="stable")[..., : width // 2], axis=-1)
    nibbles = places[..., 0] | places[..., 1] << 2 if bits == 16 else np.take(VALID_NIBBLES[32], places[..., 0])
    meta = (nibbles.reshape(*rows, columns // width // 4, 4) << _SHIFTS).sum(axis=-1).astype(np.uint16)
    return np.take_along_axis(groups, places, axis=-1).reshape(*rows, columns // 2), meta


def _element_bits(values: np.ndarray) -> int:
    return 32 if values.itemsize == 4 else 16


def _places(nibbles: np.ndarray, bits: int) -> np.ndarray:
    """Where in its group each kept element goes."""
    first, second = nibbles & 3, nibbles >> 2
    return np.stack([first, second] if bits == 16 else [first // 2], axis=-1).astype(np.intp)
