"""Takes cases through their stages on one device."""

import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pipeline.compiler.program import Binary, Build
from pipeline.device.protocol import Device
from pipeline.errors import CaseError, ConfigError, DeviceError, Status
from pipeline.measure.timing import Watch
from pipeline.results.record import Outcome
from pipeline.stages.case import Case
from pipeline.stages.kept import Kept
from pipeline.stages.plan import Plan

Stage = Callable[[Case], None]
_SPEED = ("time_ms", "time_ms_low", "time_ms_high", "time_spread", "tflops", "gbps", "peak_share", "cublas_ratio")


class Bench:
    def __init__(self, device: Device, watch: Watch = nullcontext) -> None:
        self._kept = Kept(device, watch)
        self.is_broken = False

    def run(self, plan: Plan, binaries: Mapping[Build, Binary], blob_folder: Path) -> Outcome:
        stages = [_stage(index, entry, plan.config.folder) for index, entry in enumerate(plan.config.stages)]
        case = Case(plan, binaries, self._kept, blob_folder)
        try:
            for stage in stages:
                stage(case)
        except CaseError as error:
            self.is_broken = isinstance(error, DeviceError)
            case.outcome.status, case.outcome.message = error.status, str(error)
        except MemoryError as error:
            self._kept.is_suspect = True
            case.outcome.status, case.outcome.message = Status.NOT_SUPPORTED, f"the case ran out of memory: {error}"
        finally:
            if not self.is_broken:
                self._kept.end_case()
        if case.has_failed:  # a wrong kernel has no speed
            case.outcome.metrics = {name: value for name, value in case.outcome.metrics.items() if name not in _SPEED}
        return case.outcome


def _stage(index: int, entry: Mapping[str, Any], folder: Path) -> Stage:
    options = dict(entry)
    target = options.pop("_target_", None)
    try:
        function = _function(str(target), folder)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"stages[{index}]._target_: {target} cannot be loaded ({error}). Name a function, as module.function."
        ) from None
    return partial(function, **options)


@cache
def _function(target: str, folder: Path) -> Callable[..., None]:
    """A module beside the experiment file is found too."""
    if not target.startswith("pipeline.") and str(folder) not in sys.path:
        sys.path.append(str(folder))
    return resolve_name(target)
