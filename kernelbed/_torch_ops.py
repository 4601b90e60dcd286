"""The built-in functions as PyTorch's custom operators, so that torch.compile can trace them. They have no gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kernelbed._builtin import named_type, result_type
from kernelbed._conv2d import CONV2D
from kernelbed._matmul import MATMUL, result_shape
from pipeline.calls.arrays import Described


@torch.compiler.assume_constant_result
def torch_type(dtype: Any) -> Any:
    return dtype if dtype is None or isinstance(dtype, torch.dtype) else getattr(torch, named_type(dtype).numpy.name)


@torch.library.custom_op("kernelbed::matmul", mutates_args=())
def matmul(
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    bias: Tensor | None,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    offsets: Tensor | None,
    alpha: float,
    beta: float,
    activation: str,
    gated: bool,
    dtype: torch.dtype | None,
    tf32: bool,
    fast_accumulation: bool,
) -> Tensor:
    arrays = (a, b, c, bias, a_scale, b_scale, offsets)
    return MATMUL(arrays, (alpha, beta, activation, gated, dtype, tf32, fast_accumulation))


@matmul.register_fake
def _(a: Tensor, b: Tensor, *rest: Any) -> Tensor:
    offsets, _, _, _, gated, dtype = rest[4:10]
    shape = result_shape(tuple(a.shape), tuple(b.shape), gated, offsets is not None)
    return a.new_empty(shape, dtype=_result_type(dtype, a=a, b=b))


@torch.library.custom_op("kernelbed::conv2d", mutates_args=())
def conv2d(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    activation: str,
    dtype: torch.dtype | None,
    tf32: bool,
) -> Tensor:
    return CONV2D((x, w, bias), (tuple(pad), tuple(stride), tuple(dilation), groups, activation, dtype, tf32))


@conv2d.register_fake
def _(x: Tensor, w: Tensor, *rest: Any) -> Tensor:
    _, pads, strides, dilations, _, _, dtype, _ = rest
    axes = zip(x.shape[1:3], w.shape[1:3], pads, strides, dilations, strict=True)
    p, q = ((size + 2 * pad - (taps - 1) * dilation - 1) // stride + 1 for size, taps, pad, stride, dilation in axes)
    return x.new_empty((x.shape[0], p, q, w.shape[0]), dtype=_result_type(dtype, x=x, w=w))


def _result_type(asked: Any, **factors: Tensor) -> Any:
    types = {name: Described(str(each.dtype).removeprefix("torch."), (), (), None) for name, each in factors.items()}
    return getattr(torch, result_type(types, asked).numpy.name)
