"""Stage: give every declared tensor its memory."""

from pipeline.operations.plan import Plan
from pipeline.stages.case import Case
from pipeline.tensor.spec import TensorSpec


def allocate(case: Case) -> None:
    specs = [tensor.spec for tensor in case.plan.all_tensors.values()]
    case.cache.make_room([*specs, TensorSpec.create("checks", "u8", _bytes_for_checks(case.plan))])
    case.tensors = {spec.name: case.allocations.add_tensor(spec) for spec in specs}


def _bytes_for_checks(plan: Plan) -> int:
    """Each pass keeps a copy of what is changed in place, and each check what it expects."""
    written = [tensor for tensor in plan.tensors.values() if tensor.role != "input"]
    copies = sum(tensor.spec.nbytes for tensor in written if tensor.fill)
    outputs = sum(tensor.spec.nbytes for tensor in written if tensor.role != "workspace")
    expected = (getattr(check.reference, "nbytes", outputs) for each in plan.passes for check in each.checks)
    return copies * len(plan.passes) + sum(expected)
