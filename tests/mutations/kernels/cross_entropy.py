import numpy as np


def labels(rows, cols):
    row = np.arange(rows)
    return np.where(row % 5 == 0, -1, row * 37 % cols)
