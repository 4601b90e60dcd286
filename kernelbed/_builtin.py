"""What the built-in functions share: their types, their refusals, and one prepared call for each kind of arguments."""

import re
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from pipeline.calls.arrays import SIGNERS, Described, Library, describe_all, packed_strides
from pipeline.calls.prepared import CALLS_KEPT, Prepared
from pipeline.calls.site import facts_of
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, KernelbedError, suggestion
from pipeline.operations.gemm.keys import Activation
from pipeline.subjects.protocol import Subject, TensorPlan
from pipeline.subjects.python.arrays import Strided
from pipeline.tensor import dtypes
from pipeline.tensor.dtypes import DTYPES, DType
from pipeline.tensor.spec import TensorSpec

_BY_ITEM = {each.numpy.name: each for each in DTYPES.values() if each.bits >= 8 and each.name not in ("tf32", "bool")}
_CONFIG_SECTION = re.compile(r"\b(problem|tensors)\.(?=\w)")


@dataclass(frozen=True)
class Planned:
    subject: Subject
    inputs: Sequence[TensorSpec]  # in the order of the arrays
    output: TensorSpec
    shape: tuple[int, ...]  # of the output, as the caller gets it

    def prepare(self, facts: DeviceFacts, library: Library, arrays: Iterable[Any]) -> Prepared:
        tensors = {spec.name: TensorPlan(spec, "input") for spec in self.inputs}
        given, output = dict(zip(tensors, arrays, strict=True)), self.output
        tensors[output.name] = TensorPlan(output, "output")
        layout = Strided(self.shape, packed_strides(self.shape), output.dtype.numpy)
        return Prepared(self.subject, tensors, facts, library, given, {output.name: layout})


class Builtin:
    """`plan` takes the described arrays, a device's facts and the options."""

    def __init__(self, names: Sequence[str], plan: Callable[..., Planned]) -> None:
        self._names, self._plan = names, plan
        self._calls: dict[Hashable, Callable[[Sequence[Any]], Sequence[Any]]] = {}

    def __call__(self, arrays: Sequence[Any], options: tuple[Hashable, ...]) -> Any:
        """Arrays that are not given are None, or left off the end."""
        first, second, given = arrays[0], arrays[1], arrays
        key: tuple[Hashable, ...] = (options, SIGNERS[type(first)](first), SIGNERS[type(second)](second))
        if len(arrays) > 2:
            key += tuple([None if array is None else SIGNERS[type(array)](array) for array in arrays[2:]])
            given = [array for array in arrays if array is not None]
        try:
            call = self._calls.get(key)
        except TypeError:  # an option that cannot be hashed, which planning refuses by name
            call = self._prepare(arrays, options)
        if not call:
            if len(self._calls) >= CALLS_KEPT:
                self._calls.clear()
            call = self._calls[key] = self._prepare(arrays, options)
        return call(given)[-1]

    def _prepare(
        self, arrays: Sequence[Any], options: tuple[Hashable, ...]
    ) -> Callable[[Sequence[Any]], Sequence[Any]]:
        # The first two are always needed, so None is refused there.
        given = {
            name: x for at, (name, x) in enumerate(zip(self._names, arrays, strict=False)) if at < 2 or x is not None
        }
        library, described = describe_all(given)
        facts = facts_of(described[self._names[0]].gpu)
        return self.planned(described, facts, options).prepare(facts, library, given.values())

    def planned(self, arrays: Mapping[str, Described], facts: DeviceFacts, options: tuple[Hashable, ...]) -> Planned:
        for name, array in arrays.items():
            if any(stride < 0 < size - 1 for size, stride in zip(array.shape, array.strides, strict=True)):
                raise ConfigError(f"{name}: its strides, {array.strides}, run backwards. Pass a copy.")
        try:
            return self._plan(arrays, facts, *options)
        except KernelbedError as error:  # the planners name a config's keys
            raise type(error)(_CONFIG_SECTION.sub("", str(error))) from None


def type_of(name: str, array: Described, tf32: bool = False) -> DType:
    if array.item not in _BY_ITEM:
        raise ConfigError(f"{name}: its type is {array.item}, which no kernel takes. Use {', '.join(_BY_ITEM)}.")
    return DTYPES["tf32"] if tf32 and array.item == "float32" else _BY_ITEM[array.item]


def result_type(arrays: Mapping[str, Described], asked: Any) -> DType:
    """Of the first two arrays' product."""
    (first, a), (second, b) = ((name, type_of(name, array)) for name, array in list(arrays.items())[:2])
    if a != b and not (a.bits == b.bits == 8 and a.is_integer == b.is_integer):
        raise ConfigError(f"{second}: its type is {b.numpy}, and that of {first} is {a.numpy}. Convert one of them.")
    if asked is None:
        return DTYPES["s64" if a.bits > 32 else "s32"] if a.is_integer else DTYPES["bf16"] if a.bits == 8 else a
    return named_type(asked)


def named_type(asked: Any) -> DType:
    """By NumPy's or PyTorch's type, or by any of its names."""
    name = np.dtype(asked).name if isinstance(asked, type) else str(asked).removeprefix("torch.")
    if (found := _BY_ITEM.get(name) or dtypes.dtype(name, "dtype")).bits < 8:
        raise ConfigError(f"dtype: {name} is less than a byte. Use one of {', '.join(_BY_ITEM)}.")
    return found


def check_activation(activation: object) -> None:
    if activation not in get_args(Activation):
        raise ConfigError(f"activation: there is no {activation}. {suggestion(str(activation), get_args(Activation))}")


def usual_strides(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """An axis of one element may have any stride. It gets the one that steps over the axis after it."""
    usual = [1]
    for size, stride, next_size in reversed(list(zip(shape, strides, (*shape[1:], 1), strict=False))):
        usual.append(stride if size > 1 and all(shape) else usual[-1] * max(next_size, 1))
    return tuple(usual[:0:-1])


def needs_torch_op(arrays: Sequence[Any]) -> bool:
    """Whether PyTorch is tracing or recording this call, or these are no plain tensors."""
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling() or (
        (kind := type(arrays[0])) is not torch.Tensor and kind is not torch.nn.Parameter
    ):
        return True
    if torch.is_grad_enabled():
        for array in arrays:
            if getattr(array, "requires_grad", False):
                return True
    return False
