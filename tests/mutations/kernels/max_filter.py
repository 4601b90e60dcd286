import numpy as np


def max_filter(x):
    return np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, mode="edge"), (3, 3)).max(axis=(2, 3))
