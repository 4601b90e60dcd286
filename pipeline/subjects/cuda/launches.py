"""A subject made of kernel launches, whether built in or a user's."""

from pipeline.device.arguments import bind
from pipeline.device.protocol import Work
from pipeline.subjects.protocol import Site, Subject


class Launches(Subject):
    """They run in order, and are timed together."""

    def bind(self, site: Site) -> Work:
        steps = [bind(site.device, each, site.tensors, site.binaries[each.build]) for each in self.launches]

        def launch_all() -> None:
            for step in steps:
                step()

        return launch_all
