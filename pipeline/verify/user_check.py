"""`verify.check`: a user's function that judges the outputs, for results with more than one right answer."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.errors import ConfigError
from pipeline.tensor.functions import call_function, load_function, parameter_name
from pipeline.verify.formulas import Values

KEY = "verify.check"
BEFORE = "_before"  # ends the name of an inout tensor's initial values


@dataclass(frozen=True)
class UserCheck:
    path: Path
    function: str
    outputs: tuple[str, ...]  # those that it may judge
    values: Values

    def judges(self) -> list[str]:
        """The outputs that it takes."""
        parameters = inspect.signature(load_function(self.path, self.function, KEY)).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        if not (taken := [name for name in self.outputs if takes_all or parameter_name(name) in parameters]):
            raise ConfigError(f"{KEY}: {self.function} takes no output. Give it one of: {', '.join(self.outputs)}.")
        return taken

    def objection(self, tensors: Mapping[str, Callable[[], np.ndarray]]) -> tuple[int, str] | None:
        """How many things are wrong, and what to say of them."""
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
        mask = np.asarray(answer)
        if mask.dtype != bool or not mask.size:
            returned = "nothing" if answer is None else f"{mask.size} values of {mask.dtype}"
            raise ConfigError(
                f"{KEY}: {self.function} returned {returned}. Return True, False, a mask of the right elements, "
                "or a message that says what is wrong."
            )
        if not (wrong := mask.size - int(np.count_nonzero(mask))):
            return None
        first = list(map(int, np.unravel_index(np.argmin(mask), mask.shape)))
        return (
            wrong,
            f"{wrong} of {mask.size} elements are wrong, first at {first}" if mask.ndim else "it returned false",
        )
