import numpy as np


def order(x):
    return np.argsort(x, axis=1, kind="stable")
