"""Outputs that a function returns, on their way into the bed's tensors."""

import math
from collections.abc import Mapping
from numbers import Number
from typing import Any

from pipeline.errors import ConfigError, suggestion
from pipeline.subjects.python.arrays import Arrays
from pipeline.tensor.ref import TensorRef


class Outputs:
    def __init__(self, arrays: Arrays, tensors: Mapping[str, TensorRef], names: tuple[str, ...], key: str) -> None:
        self._arrays, self._tensors, self._key = arrays, tensors, key
        self._views = {name: arrays.view(tensors[name]) for name in names}

    def collect(self, result: object) -> None:
        """Copies what was returned, and then spoils it: its memory will be used again, and must not hold the answer."""
        returned = {name: self._arrays.asarray(value) for name, value in self._by_name(result).items()}
        for name, array in returned.items():
            view = self._views[name]
            if [size for size in array.shape if size != 1] != [size for size in view.shape if size != 1]:
                raise ConfigError(
                    f"{self._key}: it returned the shape {tuple(array.shape)} for {name}, whose shape is "
                    f"{tuple(view.shape)}. Make them agree."
                )
            view[...] = (array * 1 if self._owner(array) == name else array).reshape(view.shape)  # they may overlap
        for array in returned.values():
            if self._owner(array) is None and self._arrays.can_write(array):
                _spoil(array)

    def _by_name(self, result: object) -> dict[str, Any]:
        """Leaves out what was written in place, and what is no array, such as the handle that a launch returns."""
        if isinstance(result, Mapping):
            for name in result.keys() - self._views.keys():
                raise ConfigError(
                    f"{self._key}: it returned `{name}`, which is not an output. "
                    f"Give it role output or inout, or correct the name. {suggestion(str(name), self._views)}"
                )
            return {name: value for name, value in result.items() if not self._is_in_place(value, name)}
        values = result if isinstance(result, tuple | list) else [result]
        if all(not _is_array(value) or any(self._is_in_place(value, name) for name in self._views) for value in values):
            return {}
        if len(values) != len(self._views):
            raise ConfigError(
                f"{self._key}: it returned {len(values)} for the {len(self._views)} outputs. "
                f"Return them in this order, or as a dict by name: {', '.join(self._views)}."
            )
        return self._by_name({name: value for name, value in zip(self._views, values, strict=True) if _is_array(value)})

    def _is_in_place(self, value: Any, name: str) -> bool:
        view = self._views[name]
        return type(value) is type(view) and self._arrays.placement(value) == self._arrays.placement(view)

    def _owner(self, array: Any) -> str | None:
        """The tensor that it is a view of."""
        address = self._arrays.placement(array).address
        return next((name for name, ref in self._tensors.items() if 0 <= address - ref.pointer < ref.spec.nbytes), None)


def _is_array(value: object) -> bool:
    return isinstance(value, Number) or hasattr(value, "shape")


def _spoil(array: Any) -> None:
    array[...] = math.nan if "float" in str(array.dtype) or "complex" in str(array.dtype) else array == 0
