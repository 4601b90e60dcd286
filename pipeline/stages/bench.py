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
from pipeline.measure.timing import UNWATCHED, Watch
from pipeline.operations.plan import Plan
from pipeline.results.record import Outcome
from pipeline.stages.cache import WorkerCache
from pipeline.stages.case import Case
from pipeline.stages.sanitize import Defer, look_for_the_cause
from pipeline.stages.thorough import check_thoroughly

Stage = Callable[[Case], None]


class Bench:
    def __init__(
        self, device: Device, watch: Watch = UNWATCHED, should_it_die: Callable[[Outcome], None] = lambda _: None
    ) -> None:
        self._cache, self._should_it_die = WorkerCache(device, watch), should_it_die

    @property
    def is_broken(self) -> bool:
        return self._cache.is_broken

    def run(
        self, plan: Plan, binaries: Mapping[Build, Binary], blob_folder: Path, defer: Defer | None = None
    ) -> Outcome:
        """Whoever gives `defer` runs what it is handed, and concludes the outcome with that."""
        case = Case(plan, binaries, self._cache, blob_folder)
        try:
            for index, entry in enumerate(plan.config.stages):
                is_ours = entry["_target_"].startswith("pipeline.")
                with nullcontext() if is_ours else self._cache.users_python(f"the stage {entry['_target_']}"):
                    _stage(index, entry, plan.config.folder)(case)
            is_thorough = plan.is_thorough and case.outcome.status == Status.PASSED
            case.report("thorough", is_thorough)
            if is_thorough:
                check_thoroughly(case, self._should_it_die, defer)
            elif plan.is_thorough and case.outcome.status == Status.INCORRECT:
                look_for_the_cause(case)
        except CaseError as error:
            self._cache.is_broken = isinstance(error, DeviceError)
            case.outcome.status, case.outcome.message = error.status, str(error)
        except MemoryError as error:
            self._cache.is_suspect = True
            case.outcome.status, case.outcome.message = Status.NOT_SUPPORTED, f"the case ran out of memory: {error}"
        finally:
            if not self.is_broken:
                self._cache.end_case()
        if case.has_failed:  # a wrong kernel has no speed
            for name in case.measured:
                del case.outcome.metrics[name]
        if files := plan.python_files:
            case.outcome.files_read = self._cache.reads.digests(files, plan.config.problem.values(), plan.config.folder)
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
