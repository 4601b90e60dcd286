"""gemv: a few rows of A, or columns of B, times the other operand, at the speed of memory."""

import math

from pipeline.compiler.program import Build
from pipeline.device.launch import MAX_GRID, Launch
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import InvalidProblem, NotSupported
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.gemm.tiled.choice import count
from pipeline.operations.gemm.tiled.cores import VECTOR_BYTES, mma_shapes
from pipeline.operations.gemm.tiled.operands import Matrix, epilogue, template
from pipeline.operations.gemm.tiled.plan import LARGEST_EXTENT, REGISTERS_PER_SM, SOURCES, extents
from pipeline.subjects.protocol import Params

TUNABLES = ("lines", "k_warps")

_SUMS = {"f16": "f32", "bf16": "f32", "tf32": "f32", "f32": "f32", "f64": "f64", "cf32": "cf32", "cf64": "cf64"}
_MOST_VECTORS = 4
_MOST_MMA_VECTORS = 8
_MOST_SUMS = 32  # one for each lane
_MOST_WARPS = 16
_MOST_RESIDENT = 16
_SPARE_REGISTERS = 12
_SHORTEST_LINE = 128  # runs; with fewer, adding up the lanes takes longer than loading
_LINES_FOR_EACH_SM = 3  # keep enough loads in flight
_SMALL_BYTES = 8 << 20  # of the matrix


def pays(problem: GemmProblem, facts: DeviceFacts) -> bool:
    """Whether it should beat the tiled kernels."""
    if _obstacle(problem, facts):
        return False
    _, vectors, matrix = _roles(problem)
    runs, dtype = _runs_in_line(problem), problem.a.dtype
    if _has_mma(problem, facts) and _is_small(matrix, problem.batch):
        most = _MOST_MMA_VECTORS
    else:
        most = 1 if dtype.bits == 16 else _MOST_VECTORS // dtype.parts  # with more, it cannot keep up with memory
    fills_device = matrix.extent[0] * problem.batch >= _LINES_FOR_EACH_SM * facts.sm_count or runs <= 64 * _MOST_WARPS
    return vectors.extent[0] <= most and runs >= _SHORTEST_LINE and fills_device


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    if reason := _obstacle(problem, facts):
        raise NotSupported(f"gemv {reason}.")
    swapped, vectors, matrix = _roles(problem)
    by_mma = vectors.extent[0] > 1 and _has_mma(problem, facts)
    held = 1 << (max(vectors.extent[0], 4 if by_mma else 1) - 1).bit_length()  # nearby counts share a build
    # Several vectors make a warp's sums costly to add up, so in a long stream each warp takes more of the matrix.
    most_warps = _MOST_WARPS if held <= 2 or (by_mma and _is_small(matrix, problem.batch)) else _MOST_WARPS // 2
    warps = count(params, "k_warps", _usual_warps(_runs_in_line(problem), most_warps))
    if 32 * warps > facts.max_threads_per_block:
        raise NotSupported(f"kernel.params.k_warps: a block may have {facts.max_threads_per_block // 32}. Use fewer.")
    lines = count(params, "lines", 4 if by_mma or problem.accumulator.bits > 32 else 2)
    if lines.bit_count() > 1 or not 1 + problem.gated <= lines <= _MOST_SUMS // held:
        limits = f"from {1 + problem.gated} to {_MOST_SUMS // held}"
        raise InvalidProblem(f"kernel.params.lines: {lines} cannot work here. Use a power of two {limits}.")

    warp, registers = (_tensor_op_warp if by_mma else _simt_warp)(problem, held, lines, warps)
    resident = min(max(min(REGISTERS_PER_SM // registers, facts.max_threads_per_sm) // (32 * warps), 1), _MOST_RESIDENT)
    output, output_argument = epilogue(problem, run=None)
    entry = template("gemv", matrix.cuda, warp, output, swapped, resident)
    launch = Launch(
        Build(SOURCES / "gemv.cu", entry),
        grid=(-(-matrix.extent[0] // lines) if problem.d.size else 0, problem.batch, 1),
        block=(32 * warps, 1, 1),
        args=(extents(problem), vectors.argument, matrix.argument, output_argument),
    )
    return GemmKernel("gemv", (launch,), {"lines": lines, "k_warps": warps}, math="tensor_op" if by_mma else "simt")


def _simt_warp(problem: GemmProblem, held: int, lines: int, warps: int) -> tuple[str, int]:
    """Its type, and the registers that it needs."""
    registers = 6 * (lines + held) + held * lines * problem.accumulator.bits // 32 + _SPARE_REGISTERS
    return template("SimtGemvWarp", problem.a.dtype.cuda, problem.accumulator.cuda, held, lines, warps), registers


def _tensor_op_warp(problem: GemmProblem, held: int, lines: int, warps: int) -> tuple[str, int]:
    """The fewest pieces that fill a fragment's 8 rows and columns, and whole lines of the L1."""
    pieces = max(8 // min(held, lines), 2)
    high, wide = held * pieces // 8, lines * pieces // 8
    registers = 4 * (lines + held) + 2 * (high + wide) + 4 * wide * -(-high // 2) + _SPARE_REGISTERS + 4
    return template("TensorOpGemvWarp", problem.a.dtype.cuda, held, lines, warps, pieces), -(-registers // 8) * 8


def _has_mma(problem: GemmProblem, facts: DeviceFacts) -> bool:
    return problem.a.dtype.bits == 16 and bool(mma_shapes(problem, facts))


def _is_small(matrix: Matrix, batch: int) -> bool:
    """Its time is mostly latency, which the fewest turns keep low."""
    return math.prod(matrix.extent) * batch * matrix.dtype.bits // 8 <= _SMALL_BYTES


def _usual_warps(runs: int, most: int) -> int:
    """As few as cover a line in the fewest turns, so that none idles."""
    needed = max(math.ceil(runs / 32), 1)
    return math.ceil(needed / math.ceil(needed / most))


def _run(problem: GemmProblem) -> int:
    return 8 * VECTOR_BYTES // problem.a.dtype.bits


def _runs_in_line(problem: GemmProblem) -> int:
    return problem.k // _run(problem)


def _roles(problem: GemmProblem) -> tuple[bool, Matrix, Matrix]:
    """Whether B holds the vectors; the vectors; and the matrix. Both have k as their columns."""
    run = _run(problem)
    a, b = Matrix.of(problem.a).in_runs(run, "row"), Matrix.of(problem.b).transposed().in_runs(run, "row")
    return (True, b, a) if problem.n < problem.m and not problem.gated else (False, a, b)


def _obstacle(problem: GemmProblem, facts: DeviceFacts) -> str | None:
    inputs = problem.a.dtype.name
    if problem.b.dtype.name != inputs or _SUMS.get(inputs) != problem.accumulator.name:
        return f"takes A and B of one type among {', '.join(_SUMS)}, with its usual accumulator"
    if problem.e or problem.offsets or problem.is_block_scaled or problem.operator != "multiply":
        return "takes no sparse A, groups, block scales or operator"
    _, vectors, matrix = _roles(problem)
    most = _MOST_MMA_VECTORS if _has_mma(problem, facts) else _MOST_VECTORS
    if vectors.extent[0] > most:
        return f"needs m{'' if problem.gated else ' or n'} to be at most {most}"
    if not (vectors.vectorized and matrix.vectorized):
        return f"needs A and B to be contiguous in k, in whole and aligned runs of {VECTOR_BYTES} bytes"
    if max(*matrix.extent) > LARGEST_EXTENT or problem.batch > MAX_GRID[1]:
        return f"takes m, n and k up to {LARGEST_EXTENT}, and a batch up to {MAX_GRID[1]}"
    return None
