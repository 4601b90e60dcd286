"""Calling a function somewhere else, through submitit or Ray."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from pipeline.config.schema import Config
from pipeline.errors import ConfigError, KernelbedError, how_to_install
from pipeline.sweep.extras import import_extra

Job = Any

_POLL_S = 0.2


class Scheduler(Protocol):
    name: str

    def submit(self, function: Callable[[], Any]) -> Job: ...

    def first_done(self, jobs: Collection[Job]) -> Job: ...

    def result(self, job: Job) -> Any:
        """Raises KernelbedError for a job that died."""

    def cancel(self, job: Job) -> None: ...


class Submitit:
    def __init__(self, base: Config, logs: Path) -> None:
        self._submitit = import_extra("submitit", "slurm", "sweep.launcher")
        defaults = {"name": "kernelbed", "timeout_min": 60, "gpus_per_node": int(base.device.kind != "host")}
        options: dict[str, Any] = defaults | base.sweep.submitit
        try:
            folder = str(logs).replace("%", "_")  # submitit reads % as a pattern
            self._executor = self._submitit.AutoExecutor(folder, cluster=options.pop("cluster", None))
            self._executor.update_parameters(**options)
        except (ValueError, NameError, RuntimeError, AssertionError) as error:
            raise ConfigError(f"sweep.submitit: {error}") from None
        # The local executor numbers its jobs' GPUs from 0, whichever ones we were given.
        visible = os.environ.get("CUDA_VISIBLE_DEVICES") if self._executor.cluster == "local" else None
        self._gpus = visible and ",".join(visible.split(",")[: options["gpus_per_node"]])
        self.name = f"submitit's {self._executor.cluster} executor"

    def submit(self, function: Callable[[], Any]) -> Job:
        steps = self._submitit.helpers.FunctionSequence()  # a Checkpointable, so Slurm requeues it at its time limit
        steps.add(_call_on_gpus, self._gpus, function)
        try:
            return self._executor.submit(steps)
        except self._submitit.core.utils.FailedJobError as error:
            raise ConfigError(f"sweep.submitit: the job was refused. {error}") from None

    def first_done(self, jobs: Collection[Job]) -> Job:
        while (job := next((job for job in jobs if job.done()), None)) is None:
            time.sleep(_POLL_S)
        return job

    def result(self, job: Job) -> Any:
        try:
            return job.result()[0]
        except self._submitit.core.utils.UncompletedJobError:
            raise KernelbedError(f"job {job.job_id} did not finish; its log is {job.paths.stderr}") from None

    def cancel(self, job: Job) -> None:
        job.cancel(check=False)


def _call_on_gpus(gpus: str | None, function: Callable[[], Any]) -> Any:
    if gpus is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    return function()


class Ray:
    def __init__(self, base: Config, cleanup: ExitStack) -> None:
        self._ray = ray = import_extra("ray", "ray", "sweep.launcher")
        options = dict(base.sweep.ray)
        address = options.pop("address", None)
        try:
            if not ray.is_initialized():
                if address in (None, "local"):
                    _keep_to_this_machine(cleanup)
                cleanup.callback(ray.shutdown)
                ray.init(address or "local", include_dashboard=False, logging_level="ERROR")
            gpus = int(base.device.kind != "host" and "GPU" in ray.cluster_resources())
            self._task = ray.remote(**{"num_gpus": gpus, "max_retries": 0} | options)(lambda function: function())
        except (ConnectionError, ValueError, TypeError) as error:
            raise ConfigError(f"sweep.ray: {error}") from None
        self.name = f"Ray, at {ray.get_runtime_context().gcs_address}"

    def submit(self, function: Callable[[], Any]) -> Job:
        return self._task.remote(function)

    def first_done(self, jobs: Collection[Job]) -> Job:
        return self._ray.wait(list(jobs))[0][0]

    def result(self, job: Job) -> Any:
        try:
            return self._ray.get(job)
        except self._ray.exceptions.RayError as error:
            raise KernelbedError(f"a Ray task did not finish: {error}") from None

    def cancel(self, job: Job) -> None:
        self._ray.cancel(job, force=True)


def _keep_to_this_machine(cleanup: ExitStack) -> None:
    """A Ray of our own listens on loopback and calls nobody. It is not started if either cannot be arranged."""
    from unittest.mock import patch

    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    cleanup.enter_context(patch.dict(os.environ, environment))
    try:
        cleanup.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # With the dashboard and usage reports off, this server still asks clouds' metadata addresses.
        cleanup.enter_context(patch("ray._private.node.Node.start_api_server"))
    except (AttributeError, ImportError):
        raise ConfigError(
            f"sweep.launcher: this version of Ray cannot be kept to this machine. {how_to_install('ray')}, "
            "or set sweep.ray.address to a Ray that is running."
        ) from None
