"""A user's own operation, of which the config says all that is known."""

from pipeline.config.names import Names
from pipeline.config.schema import Config
from pipeline.device.protocol import DeviceFacts
from pipeline.operations.protocol import Operation
from pipeline.operations.tensors import plan_tensors


class Custom(Operation):
    def __init__(self, config: Config, names: Names, facts: DeviceFacts) -> None:
        super().__init__(config, names, facts)
        self.tensors = plan_tensors(config.tensors, config, names)
