"""Which data a case runs on, and what each pass is checked against."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pipeline.config.schema import Config, Distribution
from pipeline.device.protocol import DeviceFacts
from pipeline.operations.custom.references import plan_references, region
from pipeline.operations.custom.tensors import Names
from pipeline.operations.gemm.data import exact_fills, realistic_fill
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.reference import CublasReference, DeviceReference, HostReference
from pipeline.subjects.kernel import KernelPlan, TensorPlan
from pipeline.tensor.fill import Fill
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.verify.reference import Reference

Fills = Mapping[str, Fill | None]
_ZEROS = Fill("constant", value=0)


@dataclass(frozen=True)
class Check:
    reference: Reference
    is_second_opinion: bool = False  # not asked for by name, so the case goes on quietly without it
    tolerance: Tolerance | None = None  # the user's, in place of the reference's own
    region: tuple[tuple[int, int], ...] | None = None


@dataclass(frozen=True)
class Pass:
    name: str
    fills: Fills  # None: poisoned
    checks: tuple[Check, ...] = ()
    unverified: str = "no reference was given"  # why, for an output that no check covers

    @property
    def is_exact(self) -> bool:
        return self.name == "exact"


def plan_passes(
    config: Config,
    facts: DeviceFacts,
    names: Names,
    tensors: Mapping[str, TensorPlan],
    kernel: KernelPlan,
    gemm: GemmProblem | None,
) -> tuple[Pass, ...]:
    fills = {tensor.spec.name: tensor.fill for tensor in (*tensors.values(), *kernel.workspace)}
    inputs = [name for name, tensor in tensors.items() if tensor.role in ("input", "inout")]
    if blank := [name for name in inputs if fills[name] is None]:
        unread = gemm.c.name if gemm and gemm.c and not gemm.beta else None
        if blank != [unread]:
            # Zeros prove nothing, but poison could send a kernel that indexes with its input astray.
            return (Pass("given", fills | dict.fromkeys(blank, _ZEROS), unverified=f"{blank[0]} was not initialized"),)

    automatic = {name: fill for name in inputs if (fill := fills[name]) and _is_automatic(name, config)}
    if gemm:
        fills |= {
            s.name: realistic_fill(gemm, s.dtype, automatic[s.name]) for s in (gemm.a, gemm.b) if s.name in automatic
        }
    name = "realistic" if automatic else "given"
    if not config.verify.enabled:
        return (Pass(name, fills, unverified="verify.enabled is false"),)

    gemm_checks = _gemm_checks(config, facts, names, kernel, gemm) if gemm else ()
    own_checks = tuple(map(Check, plan_references(config, names, tensors)))
    last = Pass(name, fills, gemm_checks + own_checks)
    if config.timing.mode == "once":
        return (last,)
    if gemm and {gemm.a.name, gemm.b.name} <= automatic.keys():
        return Pass("exact", fills | _exact_gemm_fills(gemm, kernel, automatic), gemm_checks), last
    # A deep sum's tolerance could hide one dropped term, which whole numbers show.
    ranges = {check: span for check in own_checks if (span := getattr(check.reference, "exact_range", None))}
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


def _exact_gemm_fills(gemm: GemmProblem, kernel: KernelPlan, automatic: Mapping[str, Fill]) -> dict[str, Fill | None]:
    like = automatic[gemm.a.name]
    fills: dict[str, Fill | None] = dict(
        zip((gemm.a.name, gemm.b.name), exact_fills(gemm, kernel.math, like), strict=True)
    )
    if gemm.c and gemm.c.name in automatic:
        # Poison shows a kernel that reads C although beta is 0.
        fills[gemm.c.name] = replace(like, kind="integers") if gemm.beta else None
    return fills


def _gemm_checks(
    config: Config, facts: DeviceFacts, names: Names, kernel: KernelPlan, gemm: GemmProblem
) -> tuple[Check, ...]:
    asked = config.verify.references
    chosen = dict.fromkeys(asked if asked is not None else ("device", "cublas") if facts.is_gpu else ("host",))
    if asked is None and (config.timing.mode == "once" or config.kernel.builtin == "cublas"):
        chosen.pop("cublas", None)
    wide = HostReference if "host" in chosen and "device" not in chosen else DeviceReference
    references: dict[str, Reference] = {
        "device": DeviceReference(gemm, kernel.math),
        "host": HostReference(gemm, kernel.math),
        "cublas": CublasReference(wide(gemm, kernel.math)),
    }
    given = config.verify.tolerance.get(gemm.d.name)
    tolerance = Tolerance(given.atol, given.rtol) if given else None
    part = region(gemm.d.name, config, gemm.d, names)
    checks = [Check(references[name], asked is None and name == "cublas", tolerance, part) for name in chosen]

    workspace = {tensor.spec.name: tensor.spec for tensor in kernel.workspace}
    for partial in kernel.partials if chosen else ():
        product = replace(gemm, c=None, d=workspace[partial.tensor], alpha=1, beta=0)
        checks.append(Check(wide(product, kernel.math, partial)))
    return tuple(checks)
