"""Which kernel a built-in convolution takes."""

from collections.abc import Iterator
from types import ModuleType

from pipeline.device.protocol import DeviceFacts
from pipeline.errors import ConfigError, suggestion
from pipeline.operations.conv import direct, tiled
from pipeline.operations.conv.hopper import plan as hopper
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.conv.repack import Copies
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.subjects.protocol import Params

_KERNELS = {"conv2d_hopper": hopper, "conv2d_tiled": tiled, "conv2d_direct": direct}


def plan_builtin(name: str, problem: ConvProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    """`conv2d` takes the first kernel that has every given tunable. A tunable's value never changes the kernel."""
    copies, output = Copies(problem.output.name), problem.output
    if not output.is_contiguous:
        problem = problem.into(copies.packed(output, output.extent))
    known: set[str] = set()
    for kernel in [_KERNELS[name]] if name in _KERNELS else _best_first(problem, facts):
        if params.keys() <= set(kernel.TUNABLES):
            return copies.around(kernel.plan(problem, facts, params))
        known |= set(kernel.TUNABLES)
    if unknown := sorted(params.keys() - known):
        advice = suggestion(unknown[0], sorted(known))
        raise ConfigError(f"kernel.params.{unknown[0]}: {name} has no such tunable for this problem. {advice}")
    raise ConfigError(f"kernel.params: no one kernel of {name} has all of {', '.join(params)}. Keep to one kernel's.")


def _best_first(problem: ConvProblem, facts: DeviceFacts) -> Iterator[ModuleType]:
    """On the host the portable kernels lead, since one build of theirs serves every small problem."""
    for kernel in (hopper, direct, tiled) if facts.is_gpu else (direct, tiled, hopper):
        if kernel is tiled or kernel.suits(problem, facts):
            yield kernel
