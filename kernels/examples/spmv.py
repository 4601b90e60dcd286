"""The structure of a random matrix in compressed sparse rows, and its product with a vector."""

import numpy as np


def starts(rows, nonzeros, rng):
    cuts = np.sort(rng.integers(0, nonzeros + 1, rows - 1))
    return np.concatenate([[0], cuts, [nonzeros]])


def reference(rows, starts, columns, values, x):
    row_of = np.repeat(np.arange(rows), np.diff(starts))
    return {"y": np.bincount(row_of, weights=values * x[columns], minlength=rows)}
