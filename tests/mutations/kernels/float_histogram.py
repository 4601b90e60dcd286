import numpy as np


def counts(x):
    return np.histogram(x, bins=16, range=(-2, 2))[0]
