"""Which kernel family a built-in GEMM takes."""

from contextlib import suppress
from importlib import import_module
from types import ModuleType

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, InvalidProblem, NotSupported, suggestion
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled.cores import widens
from pipeline.subjects.protocol import Params

# Each built-in's families, best first on a GPU.
FAMILIES = {
    "gemm": ("hopper", "multistage", "simt", "sliced_k"),
    "gemm_grouped": ("hopper", "multistage", "simt"),
    "gemm_hopper": ("hopper",),
    "gemm_multistage": ("multistage",),
    "gemm_simt": ("simt",),
    "gemm_sliced_k": ("sliced_k",),
    "gemm_sparse": ("hopper", "sparse_mma"),
    "gemv": ("gemv",),
}
_GENERAL = ("gemm", "gemm_grouped")


def tunables(builtin: str) -> tuple[str, ...]:
    """Every name that `kernel.params` may hold for this built-in, on any device."""
    return tuple(dict.fromkeys(name for family in _families(builtin) for name in _module(family).TUNABLES))


def plan_builtin(builtin: str, problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    """Takes the first family that has every given tunable and applies to the problem. A tunable's value never
    changes the family, so a sweep compares one kernel's variants."""
    given = {name: value for name, value in params.items() if value is not None}
    families = _families_with(builtin, given)
    if len(families) > 1 and widens(problem):  # the tunables of such a problem are those of gemm_simt
        families = [family for family in families if family != "multistage"]
    is_free = facts.is_gpu and not params and builtin in _GENERAL
    if is_free and (favourite := _favourites().favourite(problem, facts)):
        return favourite
    if len(families) == 1:
        try:
            return _module(families[0]).plan(problem, facts, given)
        except NotSupported as refusal:
            raise NotSupported(f"{refusal} {_way_out(builtin, families[0], problem, facts, given)}".strip()) from None
    if not facts.is_gpu:  # it compiles soonest, and one build serves every small problem
        families.sort(key=lambda family: family != "simt")

    refusals: dict[str, NotSupported | InvalidProblem] = {}
    for family in families:
        try:
            by_rule: GemmKernel = _module(family).plan(problem, facts, {})
        except (NotSupported, InvalidProblem) as refusal:
            refusals[family] = refusal
        else:
            if is_free:
                return _favourites().for_awkward_layouts(by_rule, problem, facts)
            return _module(family).plan(problem, facts, given) if given else by_rule
    reasons = " ".join(f"{family}: {refusal}" for family, refusal in refusals.items())
    raise type(refusals[families[-1]])(f"No kernel of {builtin} takes this problem. {reasons}")


def plan_for_any_m(builtin: str, problem: GemmProblem, facts: DeviceFacts) -> GemmKernel:
    """With one of a few builds that serve every m. A tiled kernel is tiled for the next m of 4, 6, 8, 12, 16..."""
    if not facts.is_gpu:
        return plan_builtin(builtin, problem, facts, {})
    if _module("gemv").pays(problem, facts):
        return plan_builtin("gemv", problem, facts, {})
    with suppress(NotSupported):
        return plan_builtin("gemm_hopper", problem, facts, {"any_m": True})
    step = max(1 << (problem.m - 1).bit_length() >> 2, 1)
    usual = plan_builtin(builtin, problem.with_rows(-(-problem.m // step) * step), facts, {})
    if usual.name in ("gemm_hopper", "gemv"):
        return plan_builtin(builtin, problem, facts, {})
    return plan_builtin(usual.name, problem, facts, usual.params)


def _way_out(builtin: str, family: str, problem: GemmProblem, facts: DeviceFacts, given: Params) -> str:
    """For a family that takes the problem with no setting of its tunables, where another does."""

    def takes_it(each: str) -> bool:
        with suppress(NotSupported, InvalidProblem):
            return bool(_module(each).plan(problem, facts, {}))
        return False

    if takes_it(family) or not any(map(takes_it, FAMILIES["gemm_sparse" if problem.e else "gemm"])):
        return ""
    if len(FAMILIES[builtin]) == 1:
        return "Use kernel=gemm."
    return f"No other kernel has {' and '.join(given)}, so leave that out of kernel.params."


def _families(builtin: str) -> tuple[str, ...]:
    if builtin not in FAMILIES:
        raise ConfigError(f"kernel.builtin: there is no built-in {builtin}. {suggestion(builtin, FAMILIES)}")
    return FAMILIES[builtin]


def _families_with(builtin: str, given: Params) -> list[str]:
    families = [family for family in _families(builtin) if all(name in _module(family).TUNABLES for name in given)]
    if families:
        return families
    known = tunables(builtin)
    for name in given:
        if name not in known:
            raise ConfigError(f"kernel.params.{name}: {builtin} has no such tunable. {suggestion(name, known)}")
    offers = "; ".join(f"{family} has {', '.join(_module(family).TUNABLES)}" for family in _families(builtin))
    raise ConfigError(
        f"kernel.params: no one kernel of {builtin} has all of {', '.join(given)}. Keep to one: {offers}."
    )


def _favourites() -> ModuleType:
    return import_module("pipeline.operations.gemm.favourites")


def _module(family: str) -> ModuleType:
    return import_module(f"pipeline.operations.gemm.{'hopper.plan' if family == 'hopper' else f'tiled.{family}'}")
