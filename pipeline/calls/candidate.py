"""A case that passed, rebuilt so that it can be planned for another problem or device."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.calls.arrays import Described
from pipeline.calls.recipe import is_given
from pipeline.calls.sizes import Sizes, Values, check_array
from pipeline.config.tree import select
from pipeline.config.yaml_text import parse
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, KernelbedError, Status
from pipeline.operations.protocol import Operation
from pipeline.operations.registry import operation_of
from pipeline.results.reader import open_results
from pipeline.results.record import CaseRecord
from pipeline.subjects.python.arrays import as_strided
from pipeline.sweep.devices import devices_for
from pipeline.sweep.planner import satisfies
from pipeline.sweep.rebuild import Rebuilder


class Candidate:
    def __init__(self, rebuilder: Rebuilder, record: CaseRecord) -> None:
        self._rebuilder, self.record = rebuilder, record
        self._request = rebuilder.request(record)
        constraints = select(parse(record.config, record.case), "sweep.constraints")
        self._constraints = [constraints] if isinstance(constraints, str) else constraints
        tensors = self._request.base.tensors.items()
        filled = (name for name, tensor in tensors if tensor.init and tensor.role in (None, "input", "inout"))
        self._unfilled = {f"tensors.{name}.init.kind": "none" for name in filled} | {"init.kind": "none"}

    @property
    def problem(self) -> Values:
        return self._request.base.problem

    @property
    def is_builtin(self) -> bool:
        return bool(self._request.base.kernel.builtin)

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.problem, lambda values: self.operation(values, None).tensors)

    def operation(self, values: Values, gpu: int | None) -> Operation:
        """The inputs are the caller's, so their recorded fills and files are left out."""
        config = self._request.resolve(self._point(values, gpu) | self._unfilled).config
        return operation_of(config, devices_for(config).devices[0])

    def planned_for(self, facts: DeviceFacts, settings: Mapping[str, Any]) -> Operation:
        """The recorded problem, for a device that need not be here."""
        return operation_of(self._request.resolve({**settings, **self._unfilled}).config, facts)

    def broken_constraint(self, operation: Operation) -> str | None:
        constraints = self._constraints if isinstance(self._constraints, list) else []
        return next((each for each in constraints if not satisfies(operation.config, [each])), None)

    def check(self, operation: Operation, arrays: Mapping[str, Described], values: Values) -> None:
        """Refuses arrays that are not this problem's."""
        for name, array in arrays.items():
            if not (tensor := operation.tensors.get(name)) or (tensor.role == "workspace" and not is_given(tensor)):
                raise ConfigError(f"{name}: the kernel takes no such array here. Leave it out.")
            behind, names = sorted(self.sizes.names_behind(name)), operation.names
            hint = f", with {', '.join(f'{each} = {names[each]}' for each in behind)}" if behind else ""
            if unknown := [each for each in behind if each not in values]:
                hint += f". The arrays do not tell {' or '.join(unknown)}, which you can pass by name"
            check_array(name, array, as_strided(tensor.spec), tensor.role != "input", hint)
        for name, tensor in operation.tensors.items():
            if name not in arrays and is_given(tensor) and name not in operation.unread():
                raise ConfigError(f"{name}: this is missing. The kernel reads it, so pass it as {name}=.")

    def verify(self, values: Values, gpu: int | None) -> None:
        """Runs it as a case, with every check."""
        from pipeline.sweep.run import run_cases

        quick = {"timing.enabled": False, "profile.counters": False, "profile.energy": False, "profile.metrics": []}
        point = self._point(values, gpu) | quick | self._rebuilder.outside_data(self.record, self._request.base)
        resolved = self._request.resolve(point | {"verify.thorough": "all", "output.tensors": "none"})
        with TemporaryDirectory(prefix="kernelbed-verify-") as folder:
            output = replace(resolved.config.output, path=str(Path(folder, "results.h5")))
            with open_results(run_cases([resolved], replace(resolved.config, output=output))) as results:
                (case,) = results
                if case.status != Status.PASSED:
                    at = ", ".join(f"{name}={value}" for name, value in values.items())
                    raise KernelbedError(f"verify: at {at}, case {self.record.case} is {case.status}: {case.message}")

    def _point(self, values: Values, gpu: int | None) -> dict[str, Any]:
        point = {f"problem.{name}": value for name, value in values.items()}
        if gpu is not None:
            return point | {"device.kind": "cuda", "device.ids": [gpu]}
        arch = re.sub(r"sm_7\d$", "sm_75", str(self.record.provenance["arch"]))  # the host stands in for no Volta
        return point | {"device.kind": "host", "device.arch": arch}
