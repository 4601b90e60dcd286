"""What the writer and the reader of results.h5 agree on. docs/results.md describes the layout."""

import hashlib
import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

FORMAT = "kernelbed"
FORMAT_VERSION = 1

SLAB_ELEMENTS = 1 << 20

_ESCAPES = str.maketrans({"%": "%25", "/": "%2F", "\0": "%00"})


def link_name(name: str) -> str:
    """A user's name as one step of an HDF5 path. `urllib.parse.unquote` gives it back."""
    return "%2E" if name == "." else name.translate(_ESCAPES)


@lru_cache(maxsize=1024)
def source_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def slab_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The largest box of at most SLAB_ELEMENTS that is one unbroken run of a C-ordered array."""
    return tuple(max(1, min(size, SLAB_ELEMENTS // math.prod(shape[axis + 1 :]))) for axis, size in enumerate(shape))


def slabs(shape: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The start and shape of each piece in which a tensor is streamed, in C order."""
    if 0 in shape:
        return
    steps = slab_shape(shape)
    for start in product(*(range(0, size, step) for size, step in zip(shape, steps, strict=True))):
        yield start, tuple(min(step, size - first) for first, step, size in zip(start, steps, shape, strict=True))
