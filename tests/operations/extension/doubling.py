"""An operation, its reference, a baseline and an instrument, in one file."""

from dataclasses import dataclass

from pipeline.config.schema import TensorConfig
from pipeline.errors import NotSupported
from pipeline.measure.peaks import Workload
from pipeline.operations.protocol import Baseline, Operation
from pipeline.operations.tensors import plan_tensors
from pipeline.results.columns import Column
from pipeline.subjects.protocol import Subject
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.tensor_ops.transfer import download, upload
from pipeline.verify.passes import Check
from pipeline.verify.reference import Expectation


@dataclass(frozen=True)
class Doubled:
    name = "doubled"

    def expect(self, inputs):
        x = download(inputs.device, inputs.tensors["x"])
        expected = inputs.allocate(TensorSpec.create("expected", "f32", x.shape))
        upload(inputs.device, expected, 2 * x)
        return [Expectation("x", expected, Tolerance())]


@dataclass(frozen=True)
class Declining:
    name = "declining"

    def expect(self, inputs):
        raise NotSupported("no memory is left")


@dataclass(frozen=True)
class ByNumpy(Subject):
    factor: int = 2

    def bind(self, site):
        x = site.tensors["x"]
        return lambda: upload(site.device, x, self.factor * download(site.device, x))


class Doubling(Operation):
    def __init__(self, config, names, facts):
        super().__init__(config, names, facts)
        self.tensors = plan_tensors({"x": TensorConfig(dtype="f32", extent="n", role="inout")}, config, names)

    def checks(self, subject):
        return (Check(Doubled()),)

    def baselines(self, subject):
        checks = (Check(Declining()),) if self.names.get("declines") else self.checks(subject)
        return (Baseline(ByNumpy("numpy", factor=self.names["numpy_factor"]), "NumPy", checks),)

    def workload(self):
        return Workload(bytes=8 * self.names["n"])


class Spread:
    columns = (Column("spread", "output <spread>", "The greatest output less the least", in_table=True, line="values"),)

    def measure(self, trial):
        trial.subject.reset()
        trial.subject.work()
        x = download(trial.device, trial.tensors["x"])
        return {"spread": float(x.max() - x.min())}
