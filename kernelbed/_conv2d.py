"""The built-in convolution as a function."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from kernelbed._builtin import Builtin, Planned, check_activation, needs_torch_op, result_type, type_of, usual_strides
from pipeline.calls.arrays import Described
from pipeline.config.schema import Config, InitConfig, KernelConfig, TensorConfig
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError
from pipeline.operations.gemm.keys import Activation
from pipeline.operations.registry import operation_of

Array = TypeVar("Array")
OneOrTwo = int | tuple[int, int] | list[int]

_TENSORS = {"x": "X", "w": "W", "bias": "bias"}


def conv2d(
    x: Array,
    w: Array,
    *,
    bias: Array | None = None,
    pad: OneOrTwo = 0,
    stride: OneOrTwo = 1,
    dilation: OneOrTwo = 1,
    groups: int = 1,
    activation: Activation = "none",
    dtype: Any = None,
    tf32: bool = False,
) -> Array:
    """The activation of a cross-correlation plus a bias, on the arrays' device and the current stream.

    Channels come last: `x` is (n, h, w, c), `w` is (k, r, s, c / groups), and the result is (n, p, q, k).
    """
    window = (_pair(pad), _pair(stride), _pair(dilation))
    if hasattr(x, "requires_grad") and needs_torch_op((x, w, bias)):
        from kernelbed import _torch_ops

        return _torch_ops.conv2d(x, w, bias, *window, groups, activation, _torch_ops.torch_type(dtype), tf32)
    return CONV2D((x, w, bias), (*window, groups, activation, dtype, tf32))


def _pair(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value, value)


def _plan(
    arrays: Mapping[str, Described],
    facts: DeviceFacts,
    pad: tuple[int, ...],
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
    activation: Activation,
    dtype: Any,
    tf32: bool,
) -> Planned:
    check_activation(activation)
    for name, axes in (("x", "n, h, w, c"), ("w", "k, r, s, c / groups")):
        if len(arrays[name].shape) != 4:
            raise ConfigError(f"{name}: its shape is {arrays[name].shape}. Pass ({axes}).")
    (n, h, w, c), (k, r, s, share) = arrays["x"].shape, arrays["w"].shape
    if share * groups != c:
        raise ConfigError(
            f"w: its shape is {arrays['w'].shape}, so with groups={groups} it is for {share * groups} channels, and x "
            f"has {c}. Channels come last: for PyTorch's order, pass x.permute(0, 2, 3, 1), and w likewise."
        )
    if "bias" in arrays and arrays["bias"].shape != (k,):
        raise ConfigError(f"bias: its shape is {arrays['bias'].shape}, and with this w it must be {(k,)}.")

    tensors = {"Y": TensorConfig(dtype=result_type(arrays, dtype).name)}
    for name, array in arrays.items():
        element, strides = type_of(name, array, tf32 and name != "bias"), usual_strides(array.shape, array.strides)
        tensors[_TENSORS[name]] = TensorConfig(dtype=element.name, layout="strided", stride=list(strides))
    problem: dict[str, Any] = {"n": n, "h": h, "w": w, "c": c, "k": k, "r": r, "s": s, "groups": groups}
    problem |= {"pad": pad, "stride": stride, "dilation": dilation}
    problem |= {"activation": activation, "with_bias": "bias" in arrays}
    kernel, init = KernelConfig(builtin="conv2d"), InitConfig(kind="none")
    operation = operation_of(Config(folder=Path(), problem=problem, tensors=tensors, kernel=kernel, init=init), facts)
    specs = {name: tensor.spec for name, tensor in operation.tensors.items()}
    return Planned(
        operation.builtin("conv2d"), [specs[_TENSORS[name]] for name in arrays], specs["Y"], specs["Y"].shape
    )


CONV2D = Builtin(tuple(_TENSORS), _plan)
