"""Giving the tensors a pass's data, and putting it back between launches."""

from pipeline.ops.compare import checksum
from pipeline.ops.fill import fill
from pipeline.ops.guards import poison
from pipeline.stages.case import Case
from pipeline.stages.checks import Pass


def initialize(case: Case, this: Pass) -> None:
    tensors = case.plan.all_tensors
    # A kernel's own workspace is left out, so that its variants share the data and the references.
    key = (this.is_exact, *((tensor.spec, this.fills[name]) for name, tensor in case.plan.tensors.items()))
    case.current, case.data, case.seen, case.poison_variant = this, case.kept.pass_data(key), {}, 0
    for name, ref in case.tensors.items():
        poison(case.device, ref)
        values, data = this.fills[name], case.data
        if name in data.copies:
            case.device.copy(ref.pointer, data.copies[name].pointer, ref.spec.nbytes)
        elif values:
            fill(case.device, ref, values)
            is_costly = values.provider == "host" or values.path is not None or not case.device.facts.is_gpu
            if name in case.plan.tensors and (tensors[name].role != "input" or is_costly):
                data.copies[name] = data.allocate(ref.spec)
                case.device.copy(data.copies[name].pointer, ref.pointer, ref.spec.nbytes)
        if name not in data.checksums and name in case.plan.tensors and (values or tensors[name].role == "input"):
            data.checksums[name] = checksum(case.device, ref)


def restore(case: Case) -> None:
    """Undoes what a launch changes in place."""
    for name, tensor in case.plan.all_tensors.items():
        if tensor.role != "input" and not tensor.persistent and (values := case.current.fills[name]):
            ref = case.tensors[name]
            if name in case.data.copies:
                case.device.copy(ref.pointer, case.data.copies[name].pointer, ref.spec.nbytes)
            else:
                fill(case.device, ref, values)


def reset(case: Case, variant: int = 0) -> None:
    """Also poisons what a launch has to write, so that nothing is left of the launch before."""
    restore(case)
    case.poison_variant = variant
    for name in poisoned(case):
        poison(case.device, case.tensors[name], variant)


def poisoned(case: Case) -> list[str]:
    return [
        name
        for name, tensor in case.plan.all_tensors.items()
        if tensor.role != "input" and not case.current.fills[name]
    ]
