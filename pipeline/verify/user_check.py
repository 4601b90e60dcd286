"""`verify.check`: a user's function that judges the outputs, for results with more than one right answer."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.device.protocol import Device
from pipeline.errors import ConfigError
from pipeline.subjects.python.arrays import arrays_of
from pipeline.tensor.convert import widen
from pipeline.tensor.functions import call_function, load_function, parameter_name
from pipeline.tensor.ref import TensorRef
from pipeline.tensor_ops.transfer import download
from pipeline.verify.formulas import Values
from pipeline.verify.memory import refusing_for_memory, require_host_bytes

KEY = "verify.check"
BEFORE = "_before"  # ends the name of an inout tensor's initial values
_BYTES_AN_ELEMENT = 16  # widened, and one temporary


@dataclass(frozen=True)
class UserCheck:
    path: Path
    function: str
    outputs: tuple[str, ...]  # those that it may judge
    values: Values
    arrays: str = "numpy"

    def judges(self) -> list[str]:
        """The outputs that it takes."""
        if not (taken := self._takes(self.outputs)):
            raise ConfigError(f"{KEY}: {self.function} takes no output. Give it one of: {', '.join(self.outputs)}.")
        return taken

    def objection(self, device: Device, refs: Mapping[str, TensorRef]) -> tuple[int, str] | None:
        """How many things are wrong, and what to say of them."""
        with refusing_for_memory(KEY):
            if self.arrays != "numpy":
                with arrays_of(self.arrays, device.facts, "verify.arrays").borrowing() as arrays:
                    tensors = {name: partial(arrays.widened, device, ref) for name, ref in refs.items()}
                    return self._objection(tensors, arrays.on_device)
            needed = _BYTES_AN_ELEMENT * sum(refs[name].spec.size for name in self._takes(refs))
            require_host_bytes(needed, KEY, "it is given whole tensors", "verify.arrays=torch or cupy")
            return self._objection({name: partial(_widened, device, ref) for name, ref in refs.items()}, np.asarray)

    def _takes(self, names: Iterable[str]) -> list[str]:
        parameters = inspect.signature(load_function(self.path, self.function, KEY)).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        return [name for name in names if takes_all or parameter_name(name) in parameters]

    def _objection(
        self, tensors: Mapping[str, Callable[[], Any]], asarray: Callable[[Any], Any]
    ) -> tuple[int, str] | None:
        available = {name: partial(dict(self.values).get, name) for name, _ in self.values} | dict(tensors)
        arguments = {parameter_name(name): make for name, make in available.items()}
        try:
            with np.errstate(all="ignore"):
                answer = call_function(self.path, self.function, arguments, KEY)
        except ConfigError as error:
            if isinstance(error.__context__, IndexError):  # what a wrong index in an output comes to
                return 1, str(error).removeprefix(f"{KEY}: ")
            raise
        if isinstance(answer, str):
            return 1, answer or "it returned an empty message"
        mask = asarray(answer) if hasattr(answer, "shape") else np.asarray(answer)
        if not (size := math.prod(mask.shape)) or "bool" not in str(mask.dtype):
            returned = "nothing" if answer is None else f"{size} values of {mask.dtype}"
            raise ConfigError(
                f"{KEY}: {self.function} returned {returned}. Return True, False, a mask of the right elements, "
                "or a message that says what is wrong."
            )
        if mask.all():
            return None
        wrong, at = size - int(mask.sum()), int((mask * 1).argmin())
        first = list(map(int, np.unravel_index(at, tuple(mask.shape))))
        return wrong, f"{wrong} of {size} elements are wrong, first at {first}" if mask.ndim else "it returned false"


def _widened(device: Device, ref: TensorRef) -> np.ndarray:
    return widen(download(device, ref), ref.spec.dtype)
