"""A run from start to end. A single run is a sweep of one case."""

from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.request import Request, Resolved
from pipeline.config.schema import Config, OutputConfig
from pipeline.errors import ConfigError, KernelbedError
from pipeline.results.objective import Objective
from pipeline.sweep.devices import describe_devices, devices_for
from pipeline.sweep.observer import Observer
from pipeline.sweep.runner import Runner
from pipeline.sweep.search import Search
from pipeline.sweep.space import Point, count_points, dimensions_of, is_search

if TYPE_CHECKING:
    from pipeline.sweep.ledger import Ledger
    from pipeline.sweep.local import LocalRun


def run_sweep(request: Request, observer: Observer | None = None) -> Path:
    """Runs every case that the results file lacks, and returns its path."""
    observer, base = observer or Observer(), request.base
    dimensions = dimensions_of(request)
    search = Search(base.sweep.search, dimensions) if is_search(base.sweep) else None
    if search and not (base.verify.enabled and (base.timing.enabled or not Objective(base.sweep.objective).is_time)):
        raise ConfigError("sweep.search: only a verified, timed case can win. Turn timing and verify on.")
    total = search.most_cases if search else count_points(dimensions)
    with ExitStack() as stack:
        runner = stack.enter_context(_early_runner(base, observer)) if base.sweep.launcher == "local" else None
        from pipeline.sweep.cluster import ClusterLauncher
        from pipeline.sweep.leaders import name_winners
        from pipeline.sweep.local import LocalLauncher
        from pipeline.sweep.thorough import sampled_points

        launcher = LocalLauncher(request, runner) if runner else ClusterLauncher(request)
        with _recording(base, observer) as ledger:
            try:
                observer.started(launcher.open(ledger), total)
                if search and isinstance(launcher, LocalLauncher):
                    launcher.search(search, ledger)
                else:
                    launcher.run(sampled_points(request, dimensions), ledger)
                name_winners(request, launcher.retime, ledger)
            finally:
                launcher.stop()
    return ledger.recorder.path


def run_cases(
    cases: Sequence[Resolved], base: Config, observer: Observer | None = None, sampled: Container[int] | None = None
) -> Path:
    """Runs these cases on this machine, with no constraints and no winners. `sampled` are the thorough ones."""
    with local_run(base, observer or Observer(), len(cases)) as run:
        from pipeline.sweep.planner import plan_resolved
        from pipeline.sweep.thorough import spread_evenly

        sampled = spread_evenly(len(cases)) if sampled is None else sampled
        run.each(plan_resolved(case, Point(is_sampled=index in sampled)) for index, case in enumerate(cases))
    return run.path


@contextmanager
def local_run(base: Config, observer: Observer, total: int | None) -> Iterator["LocalRun"]:
    """A run on this machine, of cases that the caller plans."""
    with _early_runner(base, observer) as runner, _recording(base, observer) as ledger:
        from pipeline.sweep.local import LocalRun

        try:
            observer.started(describe_devices(base), total)
            yield LocalRun(runner, ledger)
        finally:
            runner.stop()


@contextmanager
def _early_runner(base: Config, observer: Observer) -> Iterator[Runner]:
    """Entered before planning and HDF5 are imported, so that the first worker opens its device meanwhile."""
    with Runner(observer) as runner:
        runner.open(devices_for(base).devices[0])
        yield runner


@contextmanager
def _recording(base: Config, observer: Observer) -> Iterator["Ledger"]:
    from pipeline.results.writer import Recorder
    from pipeline.sweep.ledger import Ledger, StopSweep, read_earlier

    output = base.output
    with _results_path(output) as path, Recorder(path, output.resume, output.compression) as recorder:
        ledger = Ledger(
            recorder, observer, read_earlier(recorder, Objective(base.sweep.objective)), base.sweep.stop_on_failure
        )
        observer.recording(path)
        try:
            with suppress(StopSweep):
                yield ledger
        except BrokenPipeError:
            raise
        except OSError as error:
            raise KernelbedError(
                f"{error.filename or path}: {error.strerror or error}. The finished cases are safe. "
                f"Put that right, then run again with output.path={path} output.resume=true."
            ) from None
        ledger.refuse_if_no_case_is_valid()


@contextmanager
def _results_path(output: OutputConfig) -> Iterator[Path]:
    if output.path is not None:
        yield Path(output.path)
        return
    if output.resume:
        raise ConfigError("output.resume: there is no file to continue. Name it with output.path.")
    folder = _claim_folder(Path("outputs", datetime.now().strftime("%Y-%m-%d/%H-%M-%S")))
    try:
        yield folder / "results.h5"
    finally:
        with suppress(OSError):  # they go only if they are empty
            for unused in (folder, *folder.parents[:2]):
                unused.rmdir()


def _claim_folder(wanted: Path) -> Path:
    """Making a folder is atomic, so runs that start in the same second get different ones."""
    for attempt in count(1):
        folder = wanted if attempt == 1 else wanted.with_name(f"{wanted.name}-{attempt}")
        try:
            folder.mkdir(parents=True)
            break
        except OSError as error:
            if not folder.exists():
                raise ConfigError(f"output.path: cannot make {folder}: {error.strerror}. Name another file.") from None
    return folder
