"""Stage: give every declared tensor its memory."""

from pipeline.stages.case import Case
from pipeline.stages.plan import Plan
from pipeline.tensor.spec import TensorSpec


def allocate(case: Case) -> None:
    specs = [tensor.spec for tensor in case.plan.all_tensors.values()]
    case.kept.make_room([*specs, TensorSpec.create("checks", "u8", _bytes_for_checks(case.plan))])
    case.tensors = {spec.name: case.allocations.add_tensor(spec) for spec in specs}


def _bytes_for_checks(plan: Plan) -> int:
    """Each pass keeps a copy of what is changed in place, and each check an expected tensor."""
    written = [tensor for tensor in plan.tensors.values() if tensor.role != "input"]
    copies = sum(tensor.spec.nbytes for tensor in written if tensor.fill)
    expected = sum(tensor.spec.nbytes for tensor in written if tensor.role != "workspace")
    if plan.gemm:
        expected = plan.gemm.d.size * (8 * plan.gemm.d.dtype.parts + 4)  # 64-bit values, and an allowance for each
    return sum(copies + expected * len(each.checks) for each in plan.passes)
