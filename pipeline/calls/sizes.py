"""Reading a problem's sizes from its arrays. It knows no operation: it changes a value, and sees which axes follow."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pipeline.calls.arrays import Described
from pipeline.errors import ConfigError, KernelbedError
from pipeline.subjects.protocol import TensorPlan
from pipeline.subjects.python.arrays import Strided, as_strided

_LARGEST = 2**48
_LONGEST_GAP = 16  # between the values that a problem takes, such as only even ones

Axis = tuple[str, str, int]  # a tensor, "shape" or "strides", and a position from the end
Values = Mapping[str, Any]


class Sizes:
    def __init__(self, swept: Values, tensors_at: Callable[[Values], Mapping[str, TensorPlan]]) -> None:
        self._swept, self._tensors_at = swept, tensors_at
        self._follows: dict[Axis, set[str]] = {}
        self._equals: dict[Axis, str] = {}
        usual = _axes(tensors_at({}))
        for name, value in swept.items():
            if type(value) in (int, float) and value % 1 == 0:
                tried = {each: self._axes_at({name: each}) for each in (value + 1, 2 * value, 1024 * (value + 1))}
                valid = {value: usual} | {each: axes for each, axes in tried.items() if axes}
                for axis in {axis for axes in valid.values() for axis in axes}:
                    sizes = [axes.get(axis, 1) for axes in valid.values()]
                    if len(set(sizes)) > 1:
                        self._follows.setdefault(axis, set()).add(name)
                        if sizes == list(valid) and axis[1] == "shape":
                            self._equals[axis] = name

    def names_behind(self, tensor: str) -> set[str]:
        return {name for axis, names in self._follows.items() if axis[:2] == (tensor, "shape") for name in names}

    def read(self, arrays: Mapping[str, Described], given: Values) -> dict[str, Any]:
        """`given`, and the values that the arrays decide."""
        found, seen = dict(given), {}
        for axis in sorted(self._follows, key=lambda axis: (axis[1], axis)):
            tensor, kind, position = axis
            if array := arrays.get(tensor):
                size = array.shape[position] if -position <= len(array.shape) else 1
                if kind == "shape" or size > 1:
                    seen[axis] = size if kind == "shape" else array.strides[position]
        for tensor in arrays:  # in their order, so that the first is believed and a later one blamed
            for axis in (axis for axis in seen if axis[0] == tensor and len(self._follows[axis]) == 1):
                if axis in self._equals:
                    found.setdefault(self._equals[axis], seen[axis])
        unsure: dict[str, Axis] = {}
        while solvable := [axis for axis in seen if len(self._follows[axis] - found.keys()) == 1]:
            axis = solvable[0]
            (name,) = self._follows[axis] - found.keys()
            values = self._solutions(axis, seen.pop(axis), name, found)
            if len(values) == 1:
                found[name] = values[0]
            elif values:
                unsure[name] = axis
        for name in unsure.keys() - found.keys():
            raise ConfigError(f"{name}: several values of it give {unsure[name][0]} this size. Pass {name}= as well.")
        return found

    def _solutions(self, axis: Axis, size: int, name: str, found: Values) -> list[int]:
        """Two at most."""

        def size_at(value: int) -> int | None:
            axes = self._axes_at({**found, name: value})
            return axes.get(axis, 1) if axes else None

        def size_near(value: int) -> int:
            sizes = map(size_at, range(value, value + _LONGEST_GAP))
            return next((each for each in sizes if each is not None), 2**63)

        start = int(self._swept[name])
        if size_at(start) != size:
            end = 1
            while end < _LARGEST and size_near(end) < size:
                end *= 2
            start = bisect_left(range(end), size, key=size_near)
            start = next((each for each in range(start, start + _LONGEST_GAP) if size_at(each) == size), -1)
        return [each for each in (start, start - 1, start + 1) if start >= 0 <= each and size_at(each) == size][:2]

    def _axes_at(self, values: Values) -> dict[Axis, int] | None:
        with suppress(KernelbedError):
            return _axes(self._tensors_at(values))
        return None


def check_array(name: str, array: Described, wanted: Strided, is_written: bool, hint: str = "") -> None:
    if array.item != wanted.item.name:
        raise ConfigError(f"{name}: its type is {array.item}, and the kernel takes {wanted.item.name}. Convert it.")
    extra = len(array.shape) - len(wanted.shape)
    if (1,) * -extra + array.shape != (1,) * extra + wanted.shape:
        raise ConfigError(f"{name}: its shape is {array.shape}, and the kernel takes {wanted.shape}{hint}.")
    pairs = zip(array.shape[::-1], array.strides[::-1], wanted.strides[::-1], strict=False)
    if all(array.shape) and any(size > 1 and stride != needed for size, stride, needed in pairs):
        raise ConfigError(
            f"{name}: its strides are {array.strides} elements, and the kernel takes {wanted.strides}. "
            "Pass a copy in that layout."
        )
    if is_written and not array.is_writable:
        raise ConfigError(f"{name}: it is read-only, and the kernel writes it. Pass a copy.")


def _axes(tensors: Mapping[str, TensorPlan]) -> dict[Axis, int]:
    layouts = {name: as_strided(tensor.spec) for name, tensor in tensors.items()}
    return {
        (name, kind, position - len(sizes)): size
        for name, layout in layouts.items()
        for kind, sizes in (("shape", layout.shape), ("strides", layout.strides))
        for position, size in enumerate(sizes)
    }
