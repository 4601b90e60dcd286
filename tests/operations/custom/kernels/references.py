import numpy as np


def by_name(w, n, x, how=None):
    assert (x.dtype, n, how) == (np.float64, len(x), 0)
    return {"y": 2.7 * x + w}


def bare_and_in_place(x, w):
    w += 2.7 * x
    return w


def only_sorted(x, w):
    assert np.all(np.diff(x) == 1)
    return 2.7 * x + w


def raises(x):
    return x.no_such_method()


def gives_an_input(x):
    return {"x": x}


def gives_nothing(x):
    pass


def gives_text(x):
    return {"y": "text"}


def takes_the_output(x, y):
    y[:] = x


def takes_the_unknown(xx):
    return xx
