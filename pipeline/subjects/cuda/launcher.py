"""A subject that has a launcher: a host function of the source, which launches kernels itself."""

from functools import partial

from pipeline.device.arguments import Call, bind
from pipeline.device.launch import Launch
from pipeline.device.launcher import STREAM, GpuLibrary
from pipeline.device.protocol import Work
from pipeline.errors import CaseError
from pipeline.subjects.cuda.launches import Launches
from pipeline.subjects.protocol import Site, Staged


class Launcher(Launches):
    def bind(self, site: Site) -> Work:
        """On a GPU, runs once, and captures what each launcher queues. That may leave anything in the tensors."""
        if not site.device.facts.is_gpu:
            return super().bind(site)
        steps, causes = zip(*(_staged(launch, site) for launch in self.launches), strict=True)

        def run_all() -> None:
            for step in steps:
                step()

        cause = next(filter(None, causes), "")
        obstacle = cause and f"the launcher's host code, since no CUDA graph could be captured: {cause}"
        return Staged(run_all, lambda: None, obstacle)


def _staged(launch: Launch, site: Site) -> tuple[Work, str]:
    """The work, and why it is no graph."""
    from pipeline.device.cuda.capture import NotCaptured, Recording, run_alone

    fresh = partial(bind, site.device, launch, site.tensors, site.binaries[launch.build])
    step = fresh()
    with site.running():
        run_alone(step)
        if not (isinstance(step, Call) and isinstance(step.library, GpuLibrary)):
            return step, ""
        if step.library.reads_back:
            return partial(run_alone, step), "it copies from the device to the host"
        try:
            return Recording(STREAM, step, memory=step), ""
        except (NotCaptured, CaseError) as error:  # it ran a moment ago, so only the capture can be at fault
            cause = str(error)
    return partial(run_alone, fresh()), cause  # the call that was cut short may have left static variables half set
