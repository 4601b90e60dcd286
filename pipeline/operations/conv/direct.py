"""conv2d_direct: no shared memory and no tensor core, for groups too narrow to fill a tile."""

from pipeline.compiler.program import Build
from pipeline.device.launch import Launch, Pointer, Scalar, Struct
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.conv.implicit import implicit_operands, known_sizes
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.tiled import choice
from pipeline.operations.gemm.tiled.cores import Shape, SimtCore
from pipeline.operations.gemm.tiled.operands import epilogue, template
from pipeline.operations.gemm.tiled.plan import MOST_SPLITS, reduction
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Params, TensorPlan
from pipeline.tensor.spec import TensorSpec

TUNABLES = ("tile_m", "tile_n", "split_k")

_SOURCE = KERNELS / "conv" / "direct.cu"
_THREADS = 128
_NARROW = 4  # channels of a group
_MOST_SUMS = 64  # of a thread
_SHORT_SUM = 25  # terms; a sum up to a 5 x 5 filter's is unrolled
_LEAST_STRETCH = 64  # terms, of a sum that is split
_THREADS_EACH_SM = 1024


def suits(problem: ConvProblem, facts: DeviceFacts) -> bool:
    return problem.groups > 1 and min(problem.channels) <= _NARROW


def plan(problem: ConvProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    gemm = SimtCore(problem.gemm, Shape(1, 1, 1)).problem  # which checks the types
    is_small = choice.is_small(gemm)
    usual = (1, 1) if is_small else (min(gemm.m, 4), min(gemm.n, 9 if problem.direction == "wgrad" else _NARROW))
    rows, columns = choice.count(params, "tile_m", usual[0]), choice.count(params, "tile_n", usual[1])
    threads = gemm.batch * -(-gemm.m // rows) * -(-gemm.n // columns)
    filling = min(facts.sm_count * _THREADS_EACH_SM // threads, gemm.k // _LEAST_STRETCH, MOST_SPLITS)
    splits = choice.count(params, "split_k", 1 if is_small else max(filling, 1))
    if rows * columns > _MOST_SUMS or splits > MOST_SPLITS:
        raise NotSupported(f"conv2d_direct takes a tile of {_MOST_SUMS} results and {MOST_SPLITS} splits at most.")

    a, b = implicit_operands(problem)
    output, output_argument = epilogue(gemm, run=None)
    work = (gemm.m, gemm.n, gemm.k, gemm.batch, splits)
    unrolled = 1 if is_small else gemm.k if gemm.k <= _SHORT_SUM else 4
    types = (a.cuda, b.cuda, template("Fma", gemm.accumulator.cuda), output, str(rows), str(columns))
    macros = (*known_sizes(problem, WORK=work), ("THREADS", str(_THREADS)), ("UNROLLED", str(unrolled)))
    partials = TensorSpec.create("workspace_partials", gemm.accumulator, (splits, gemm.d.size))
    arguments = (a.argument, b.argument, Struct(tuple(Scalar(size, "s32") for size in work)), output_argument)
    launch = Launch(
        Build(_SOURCE, f"kb::conv::direct<{', '.join(types)}>", macros),
        grid=(-(-threads // _THREADS), splits, 1),
        block=(_THREADS, 1, 1),
        args=(*arguments, Pointer(partials.name if splits > 1 else None)),
    )
    chosen = dict(zip(TUNABLES, (rows, columns, splits), strict=True))
    if splits == 1:
        return GemmKernel("conv2d_direct", (launch,), chosen)
    adding = reduction(gemm, [Pointer(partials.name, split * gemm.d.size) for split in range(splits)])
    return GemmKernel("conv2d_direct", (launch, adding), chosen, (TensorPlan(partials, "workspace"),))
