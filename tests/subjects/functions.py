"""Subjects for twice.yaml, in operators that every array library has."""

import time
from collections import Counter

answers = {}
calls = Counter()


def in_place(x, y, factor):
    y[...] = x * factor


def returns(x, factor):
    return x * factor


def returns_by_name(x, factor, **others):
    return {"y": x * factor}


def returns_what_it_wrote(x, y):
    y[...] = x + x
    return y


def returns_a_handle(x, y):
    y[...] = x + x
    return object()


def adds_to_y(x, y):
    y += x


def skips_a_row(x, y):
    y[:-1] = x[:-1] * 2


def doubles_its_input(x):
    x *= 2
    return x


def remembers_its_answer(x):
    return answers.setdefault((type(x), str(x.device)), x * 2)


def returns_a_row(x):
    return x[0]


def returns_a_stranger(x):
    return {"z": x}


def asks_for_a_stranger(x, facter):
    pass


def _inner(x):
    return x.reshape(7, 11, 13)


def raises(x, factor):
    return _inner(x) if factor == 3 else x * factor


def exits(x):
    raise SystemExit(3)


def imports_the_missing(x):
    import no_such_library  # noqa: F401


def _is_call(name, up_to):
    calls[name] += 1
    return calls[name] <= up_to


def starts_slowly(x):
    time.sleep(2 if _is_call("starts_slowly", up_to=1) else 0)
    return x * 2


def hangs_later(x):
    time.sleep(0 if _is_call("hangs_later", up_to=1) else 600)
    return x * 2


def crashes(x):
    import ctypes

    ctypes.string_at(0)


def tires(x, y):
    y[...] = x * (2 if _is_call("tires", up_to=3) else 3)


def gives_up(x, y):
    assert _is_call("gives_up", up_to=3)
    y[...] = x * 2


def copies(x):
    return x


def clones(x):
    return x.clone() if hasattr(x, "clone") else x.copy()


def total(x):
    return x.sum()


def total_but_one(x):
    return x.reshape(-1)[1:].sum()


def product(A, B):
    return A @ B


def both(x):
    return x * 2, x.sum(1)
