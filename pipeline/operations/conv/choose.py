"""Which kernel a built-in convolution takes."""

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
    kernels = [_KERNELS[name]] if name in _KERNELS else _best_first(problem, facts)
    having = [kernel for kernel in kernels if params.keys() <= set(kernel.TUNABLES)]
    if not having:
        key = min(params.keys() - set(kernels[0].TUNABLES))
        advice = suggestion(key, kernels[0].TUNABLES)
        raise ConfigError(f"kernel.params.{key}: the kernel that {name} takes here has no such tunable. {advice}")
    copies, output = Copies(problem.output.name), problem.output
    if not output.is_contiguous:
        problem = problem.into(copies.packed(output, output.extent))
    return copies.around(having[0].plan(problem, facts, params))


def _best_first(problem: ConvProblem, facts: DeviceFacts) -> list[ModuleType]:
    return [direct, tiled] if direct.suits(problem) else [tiled]
