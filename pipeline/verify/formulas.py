"""The two ways that a user gives a formula: expressions, and a Python function."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from operator import getitem
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pipeline.config.array_expressions import evaluate_array
from pipeline.errors import ConfigError, suggestion
from pipeline.tensor.functions import call_function, load_function, parameter_name
from pipeline.verify.rounding import Rounding, rounding_steps, tracked

Arrays = Mapping[str, Any]
Values = tuple[tuple[str, object], ...]


@dataclass(frozen=True)
class Expression:
    output: str
    text: int | float | str
    tensors: tuple[str, ...]
    values: Values
    fills_shape: tuple[int, ...] | None = None  # given for a constant, which stands for every element
    arrays: ClassVar[str] = "numpy"

    @property
    def key(self) -> str:
        return f"verify.expect.{self.output}"

    def reads(self) -> tuple[str, ...]:
        return self.tensors

    def __call__(self, tensors: Arrays, rounding: Rounding | None = None) -> Mapping[str, object]:
        for array in tensors.values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        with rounding_steps(rounding, {}) if rounding else nullcontext():
            result = evaluate_array(
                self.text, {**dict(self.values), **tensors}, self.key, tracked if rounding else None
            )
        if self.fills_shape and isinstance(result, int | float | complex):
            result = np.broadcast_to(result, self.fills_shape)
        return {self.output: result}


@dataclass(frozen=True)
class Function:
    path: Path
    function: str
    digest: str  # of the file, so that an edit makes a different reference
    tensors: tuple[str, ...]  # those that have values before the launch
    outputs: tuple[str, ...]  # workspaces last
    has_one_result: bool  # so that a bare array can only mean the first output
    values: Values
    arrays: str = "numpy"
    key: str = "verify.function"

    def reads(self) -> tuple[str, ...]:
        parameters = inspect.signature(load_function(self.path, self.function, self.key)).parameters
        for name in self.outputs:
            if name in parameters and name not in self.tensors:
                raise ConfigError(
                    f"{self.key}: {self.function} takes `{name}`, which has no values before the launch. "
                    f"Return {{{name!r}: ...}} instead, or give it role inout if the kernel reads it."
                )
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        return tuple(name for name in self.tensors if takes_all or parameter_name(name) in parameters)

    def __call__(self, tensors: Arrays, rounding: Rounding | None = None) -> Mapping[str, object]:
        if rounding:
            with rounding_steps(
                rounding, getattr(load_function(self.path, self.function, self.key), "__globals__", {})
            ):
                return self({name: tracked(values) for name, values in tensors.items()})
        available: dict[str, Callable[[], object]] = {name: partial(_itself, value) for name, value in self.values}
        give = _copy if self.arrays == "numpy" else getitem  # arrays on a device are made for this call alone
        available |= {name: partial(give, tensors, name) for name in self.tensors}
        with np.errstate(all="ignore"):
            results = call_function(
                self.path, self.function, {parameter_name(name): make for name, make in available.items()}, self.key
            )
        if not isinstance(results, Mapping) and results is not None and self.has_one_result:
            return {self.outputs[0]: results}
        if not isinstance(results, Mapping) or not results:
            raise ConfigError(
                f"{self.key}: {self.function} returned {'nothing' if results is None else type(results).__name__}. "
                f"Return a dict of the outputs by name: {', '.join(self.outputs)}."
            )
        for name in results:
            if name not in self.outputs:
                raise ConfigError(
                    f"{self.key}: {self.function} returned `{name}`, which is not a tensor that the kernel writes. "
                    f"Give it role output or inout, or correct the name. {suggestion(str(name), self.outputs)}"
                )
        return results


def _itself(value: object) -> object:
    return value


def _copy(tensors: Arrays, name: str) -> np.ndarray:
    return tensors[name].copy()
