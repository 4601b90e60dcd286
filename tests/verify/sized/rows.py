"""But for `sorted_first`, each works on any library's arrays."""

import sys

import numpy as np


def library_of(x):
    return sys.modules.get(type(x).__module__) if type(x).__module__ in ("torch", "cupy") else np


def centred(x, cols):
    sums = x.sum(1)
    x -= sums[:, None] / cols
    return {"y": x, "sums": sums}


def turned(x):
    library = library_of(x)
    index = library.arange(len(x), dtype=library.float64, **{"device": x.device} if hasattr(x, "is_cuda") else {})
    return {"y": x * library.sin(index * 1234.567)[:, None], "sums": x.sum(1)}


def centred_in_batches(x, cols):
    return {"y": x - x.sum(-1)[..., None] / cols, "sums": x.sum(-1).reshape(-1)}


def sorted_first(x, cols):
    np.sort(x, axis=0)
    return centred(x, cols)


def add_norm(a, b):
    total = a + b
    centred = total - total.mean(1)[:, None]
    return {"total": total, "y": centred / (centred**2).mean(1)[:, None] ** 0.5}


def runs_out(x):
    raise MemoryError


def is_centred(x, y, sums):
    return abs(y - x + sums[:, None] / x.shape[1]) < 1e-4
