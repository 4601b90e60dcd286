"""Philox4x32-10, as in kernelbed/philox.cuh."""

import numpy as np


def philox(key: int, counters: np.ndarray, stream: int = 0) -> np.ndarray:
    """Four 32-bit words for each 64-bit counter. The 128-bit counter is (counter, stream), lowest word first."""
    counters = counters.astype(np.uint64)
    a: np.ndarray
    a, b = counters.astype(np.uint32), (counters >> 32).astype(np.uint32)
    c, d = np.full_like(a, stream % 2**32), np.full_like(a, stream >> 32)
    for turn in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a = (second >> 32).astype(np.uint32) ^ b ^ (key + turn * 0x9E3779B9) % 2**32
        c = (first >> 32).astype(np.uint32) ^ d ^ ((key >> 32) + turn * 0xBB67AE85) % 2**32
        b, d = second.astype(np.uint32), first.astype(np.uint32)
    return np.stack([a, b, c, d], axis=-1)
