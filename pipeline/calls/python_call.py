"""A Python subject, called on the caller's own arrays."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pipeline.calls.arrays import LIBRARIES, Library
from pipeline.calls.recipe import is_given
from pipeline.errors import ConfigError
from pipeline.subjects.protocol import TensorPlan
from pipeline.subjects.python.arrays import Strided, as_strided
from pipeline.subjects.python.function import PythonFunction
from pipeline.tensor.functions import importing_beside, load_function, parameter_name, with_arguments


class PythonCall:
    """It is called as a Prepared is."""

    def __init__(
        self,
        subject: PythonFunction,
        tensors: Mapping[str, TensorPlan],
        library: Library,
        given: Mapping[str, Any],
        makes: Mapping[str, Strided],
    ) -> None:
        name, like = next(iter(given.items()))
        if library.name != subject.arrays:
            raise ConfigError(f"{name}: it is a {library.name} array, and {subject.function} takes {subject.arrays}'s.")
        self._subject, self._given, self._made = subject, list(given), list(makes)
        self._function = load_function(subject.path, subject.function, "kernel.python")
        self._layouts = {name: as_strided(tensor.spec) for name, tensor in tensors.items()}
        self._makers = {name: library.maker(name, like, layout) for name, layout in self._layouts.items()}
        self._constants = {name: each.fill.value for name, each in tensors.items() if each.fill and not is_given(each)}

    def __call__(self, arrays: Sequence[Any]) -> Sequence[Any]:
        subject, known = self._subject, dict(zip(self._given, arrays, strict=True))

        def array(name: str) -> Any:
            if name not in known:
                known[name] = self._makers[name]()
            if name in self._constants:
                known[name][...] = self._constants[name]
            return known[name]

        available = {parameter_name(name): partial(dict(subject.values).get, name) for name, _ in subject.values}
        available |= {parameter_name(name): partial(array, name) for name in self._makers}
        with importing_beside(subject.path):
            result = with_arguments(self._function, available, "kernel.python")()
        for name, value in self._returned(result).items():
            if name not in known and self._is_laid_out(name, value) and all(value is not each for each in arrays):
                known[name] = value
            elif value is not known.get(name):
                target = known[name] if name in known else array(name)
                target[...] = value.reshape(target.shape) if hasattr(value, "shape") else value
        return [known[name] for name in (*self._given, *self._made)]

    def _returned(self, result: object) -> Mapping[str, Any]:
        if isinstance(result, Mapping):
            return result
        values, outputs = result if isinstance(result, tuple | list) else [result], self._subject.outputs
        pairs = zip(outputs, values, strict=True) if len(values) == len(outputs) else ()
        return {name: value for name, value in pairs if hasattr(value, "shape") or isinstance(value, int | float)}

    def _is_laid_out(self, name: str, value: Any) -> bool:
        library, (shape, strides, item) = LIBRARIES[type(value)], self._layouts[name]
        return bool(library and library.describe(name, value)[:3] == (item.name, shape, strides))
