"""Which data a case runs on, and what each pass is checked against."""

from dataclasses import replace

from pipeline.config.schema import Config, Distribution
from pipeline.operations.protocol import Operation
from pipeline.subjects.protocol import Subject
from pipeline.tensor.fill import Fill
from pipeline.verify.configured import plan_references, plan_user_check
from pipeline.verify.passes import Check, Pass

_ZEROS = Fill("constant", value=0)


def plan_passes(operation: Operation, subject: Subject) -> tuple[Pass, ...]:
    config, tensors = operation.config, operation.tensors
    fills = {tensor.spec.name: tensor.fill for tensor in (*tensors.values(), *subject.workspace)}
    inputs = [name for name, tensor in tensors.items() if tensor.role in ("input", "inout")]
    blank = [name for name in inputs if fills[name] is None]
    if set(blank) - set(operation.unread()):
        # Zeros prove nothing, but poison could send a kernel that indexes with its input astray.
        return (Pass("given", fills | dict.fromkeys(blank, _ZEROS), unverified=f"{blank[0]} was not initialized"),)

    automatic = {name: fill for name in inputs if (fill := fills[name]) and _is_automatic(name, config)}
    fills.update(operation.realistic_fills(automatic))
    name = "realistic" if automatic else "given"
    if not config.verify.enabled:
        return (Pass(name, fills, unverified="verify.enabled is false"),)

    own_checks = operation.checks(subject)
    configured = tuple(map(Check, plan_references(config, operation.names, tensors)))
    user_check = plan_user_check(config, operation.names, tensors)
    last = Pass(name, fills, own_checks + configured, user_check=user_check, automatic=automatic)
    if config.timing.mode == "once":
        return (last,)
    if exact := operation.exact_fills(subject, automatic):
        return Pass("exact", {**fills, **exact}, own_checks), last
    # A deep sum's tolerance could hide one dropped term, which whole numbers show.
    ranges = {check: span for check in configured if (span := getattr(check.reference, "exact_range", None))}
    if automatic and ranges:
        low, high = next(iter(ranges.values()))
        floats = {name: fill for name, fill in automatic.items() if fill.kind == "normal"}
        whole = {name: replace(fill, kind="integers", min=low, max=high) for name, fill in floats.items()}
        return Pass("exact", fills | whole, tuple(ranges)), last
    return (last,)


def _is_automatic(name: str, config: Config) -> bool:
    """Whether the user left this tensor's data to us."""
    init = (name in config.tensors and config.tensors[name].init) or config.init
    return all(getattr(init, key) == default for key, default in vars(Distribution()).items())
