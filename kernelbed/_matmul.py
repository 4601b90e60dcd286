"""The built-in GEMM as a function."""

import math
from collections.abc import Mapping
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, TypeVar

from kernelbed._builtin import Builtin, Planned, check_activation, needs_torch_op, result_type, type_of, usual_strides
from pipeline.calls.arrays import Described
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError
from pipeline.operations.gemm.choose import plan_for_any_m
from pipeline.operations.gemm.configured import checked_problem
from pipeline.operations.gemm.keys import Activation
from pipeline.subjects.protocol import Subject
from pipeline.tensor.spec import TensorSpec

Array = TypeVar("Array")


def matmul(
    a: Array,
    b: Array,
    *,
    c: Array | None = None,
    alpha: float = 1,
    beta: float = 1,
    bias: Array | None = None,
    activation: Activation = "none",
    gated: bool = False,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    offsets: Array | None = None,
    dtype: Any = None,
    tf32: bool = False,
    fast_accumulation: bool = False,
) -> Array:
    """`activation(alpha * a @ b + beta * c + bias)`, rounded once, on the arrays' device and the current stream.

    `a` is (..., m, k). `b` is (k, n), or has a matrix for each of a's, or for each group of rows that `offsets` ends.
    With `gated`, the result is the activation of the first n/2 columns times the last n/2. Scales multiply their
    operand, and their shapes say whether that is by tensor, row or block. `tf32` lets float32 use tensor cores.
    """
    arrays = (a, b, c, bias, a_scale, b_scale, offsets)
    given = (a, b) if c is bias is a_scale is b_scale is offsets is None else arrays
    if hasattr(a, "requires_grad") and needs_torch_op(given):
        from kernelbed import _torch_ops

        dtype = _torch_ops.torch_type(dtype)
        return _torch_ops.matmul(*arrays, alpha, beta, activation, gated, dtype, tf32, fast_accumulation)
    return MATMUL(given, (alpha, beta, activation, gated, dtype, tf32, fast_accumulation))


def result_shape(a: tuple[Any, ...], b: tuple[Any, ...], gated: bool, is_grouped: bool) -> tuple[Any, ...]:
    if not a or len(b) not in ((3,) if is_grouped else (2, 3)):
        wanted = "(groups, k, n), with offsets" if is_grouped else "(k, n) or (batch, k, n)"
        raise ConfigError(f"b: its shape is {b}. Pass {wanted}." if a else "a: it is a scalar. Pass (..., m, k).")
    if a[-1] != b[-2]:
        raise ConfigError(f"b: its shape is {b}, so it has {b[-2]} rows, and a has {a[-1]} columns. Make them agree.")
    if gated and b[-1] % 2:
        raise ConfigError(f"b: gating pairs the two halves of its columns, and {b[-1]} is odd.")
    rows = a[:-1]
    if len(b) == 3 and not is_grouped:
        if len(a) not in (2, 3) or a[:-2] not in ((), b[:1]):
            raise ConfigError(f"a: its shape is {a}, and b is a batch of {b[0]}. Pass (m, k) or ({b[0]}, m, k).")
        rows = (b[0], a[-2])
    return (*rows, b[-1] // 2 if gated else b[-1])


def _plan(
    arrays: Mapping[str, Described],
    facts: DeviceFacts,
    alpha: Any,
    beta: Any,
    activation: Activation,
    gated: bool,
    dtype: Any,
    tf32: bool,
    fast_accumulation: bool,
) -> Planned:
    check_activation(activation)
    b, is_grouped = arrays["b"], "offsets" in arrays
    shape, result = result_shape(arrays["a"].shape, b.shape, gated, is_grouped), result_type(arrays, dtype)
    batch = b.shape[0] if len(b.shape) == 3 and not is_grouped else None
    for name, wanted in (("c", (*shape[:-1], b.shape[-1])), ("offsets", b.shape[:1])):
        if name in arrays and arrays[name].shape != wanted:
            raise ConfigError(f"{name}: its shape is {arrays[name].shape}, and with these a and b it must be {wanted}.")

    specs = {}
    for name, array in arrays.items():
        has_rows_of_a = name in ("a", "c") or (name == "a_scale" and len(array.shape) > 2)
        array = _by_rows(name, array) if has_rows_of_a and batch is None else array
        specs[name] = _spec(name, array, 1 if name in ("bias", "offsets") else 2, tf32 and name in ("a", "b"), batch)
    extent = (specs["a"].extent[0], shape[-1])
    output = TensorSpec.create("result", result, extent, batch=1 if batch is None else max(batch, 1))
    if not math.prod(shape):
        return Planned(Subject("nothing"), list(specs.values()), TensorSpec.create("result", result, 0), shape)

    options = {"alpha": _real("alpha", alpha), "beta": _real("beta", beta) if "c" in arrays else 0}
    options["fast_accumulation"] = fast_accumulation
    problem = checked_problem(specs | {"d": output}, options, activation, gated, str)
    subject = plan_for_any_m("gemm_grouped" if is_grouped else "gemm", problem, facts)
    return Planned(subject, list(specs.values()), output, shape)


def _by_rows(name: str, array: Described) -> Described:
    """With all axes but the last as one."""
    *sizes, columns = array.shape
    leading = [(size, stride) for size, stride in zip(sizes, array.strides, strict=False) if size != 1]
    if all(array.shape) and any(outer != size * inner for (_, outer), (size, inner) in pairwise(leading)):
        raise ConfigError(f"{name}: with the strides {array.strides}, its rows are not evenly spaced. Pass a copy.")
    return array._replace(
        shape=(math.prod(sizes), columns), strides=(leading[-1][1] if leading else 0, array.strides[-1])
    )


def _spec(name: str, array: Described, rank: int, tf32: bool, batch: int | None) -> TensorSpec:
    """An axis before the last `rank` is a batch. An `a` with none is shared by the whole batch."""
    shape, strides = array.shape or (1,), array.strides or (1,)
    if len(shape) > rank + 1:
        raise ConfigError(f"{name}: its shape is {shape}, and it may have {rank + 1} axes at most.")
    count, step = (shape[0], max(strides[0], 0)) if len(shape) > rank else ((name == "a" and batch) or 1, 0)
    extent, strides = shape[-rank:], usual_strides(shape[-rank:], strides[-rank:])
    return TensorSpec.create(name, type_of(name, array, tf32), extent, "strided", strides, max(count, 1), step)


def _real(name: str, value: Any) -> int | float:
    if not isinstance(value, Real):
        raise ConfigError(f"{name}: this is a {type(value).__name__}. Pass a real number, or for an array use a_scale.")
    return int(value) if isinstance(value, Integral) else float(value)


MATMUL = Builtin(("a", "b", "c", "bias", "a_scale", "b_scale", "offsets"), _plan)
