import numpy as np
from numpy import arange


def cosine_transform(x, n):
    return np.cos(np.pi / n * np.outer(arange(n), arange(n) + 0.5)) @ x


def is_a_maximum(x, y):
    return x[np.arange(len(x)), y] == x.max(axis=1)


def is_a_minimum(x, y):
    return x[np.arange(len(x)), y] == x.min(axis=1)


def indexes_the_rows(x, y):
    return x[y].size > 0


def objects(y, rows):
    return f"all {rows} are too large"


def refuses(y):
    return False


def forgets_to_answer(y):
    pass


def takes_no_output(x):
    return True


def accepts_anything(y):
    return True
