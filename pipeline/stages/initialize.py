"""Giving the tensors a pass's data, and putting it back between launches."""

from collections.abc import Container
from contextlib import nullcontext

from pipeline.stages.case import Case
from pipeline.tensor_ops.compare import checksum
from pipeline.tensor_ops.fill import fill
from pipeline.tensor_ops.guards import poison
from pipeline.verify.passes import Pass


def initialize(case: Case, this: Pass, ready: Container[str] = ()) -> None:
    """The tensors in `ready` hold this data already."""
    tensors = case.plan.all_tensors
    # A kernel's own workspace is left out, so that its variants share the data and the references.
    key = (
        this.is_exact,
        this.depths is None,
        *((tensor.spec, this.fills[name]) for name, tensor in case.plan.tensors.items()),
    )
    case.current, case.data, case.seen, case.variants = this, case.cache.pass_data(key), {}, {}
    for name, ref in case.tensors.items():
        if name in ready:
            continue
        values, data = this.fills[name], case.data
        variant = case.variants[name] = this.poison if tensors[name].role == "input" else 0
        poison(case.device, ref, variant)
        if variant and values and ref.spec.has_padding:  # a copy would bring its own padding
            fill(case.device, ref, values)
        elif name in data.copies:
            case.device.copy(ref.pointer, data.copies[name].pointer, ref.spec.nbytes)
        elif values:
            with case.cache.users_python(f"the init of {name}") if values.kind == "function" else nullcontext():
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
    for name, tensor in case.plan.all_tensors.items():
        # Narrow types have few patterns, so an input's guard may equal an output's; it cannot equal both variants.
        # Restoring a tensor would put back its padding's first variant.
        if tensor.role != "input" and (is_poisoned(case, name) or not (tensor.persistent or tensor.spec.has_padding)):
            case.variants[name] = variant
            poison(case.device, case.tensors[name], variant)
    restore(case)


def is_poisoned(case: Case, name: str) -> bool:
    """Whether the tensor's elements start as poison, and not only what surrounds them."""
    return not case.current.fills[name]
