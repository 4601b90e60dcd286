"""Launches that copy an operand into a workspace that TMA can load. They are timed with the GEMM."""

from dataclasses import dataclass, replace

from pipeline.device.launch import Launch, Pointer
from pipeline.device.program import Build
from pipeline.ops.gemm.hopper_variant import LINE_BYTES, ceil_div, round_up
from pipeline.ops.gemm.hopper_view import TMA_ALIGNMENT, Matrix
from pipeline.ops.kernel import TensorPlan
from pipeline.resources import KERNELS
from pipeline.tensor.spec import TensorSpec

_SOURCE = KERNELS / "gemm" / "hopper" / "repack.cu"
_THREADS = 256
_SQUARE = 64
_LARGE_WORDS = 1 << 18  # from here on there are threads enough for each to keep several loads in flight


@dataclass(frozen=True)
class Repack:
    launch: Launch
    workspace: TensorPlan
    lines: Matrix  # the copy


def repack(source: Matrix, name: str) -> Repack:
    size, line_bytes = source.element_bytes, source.columns * source.element_bytes
    pitch = round_up(line_bytes, LINE_BYTES) // size
    if source.has_contiguous_rows:
        words = source.batch * source.rows * ceil_div(line_bytes, TMA_ALIGNMENT)
        each = 4 if words >= _LARGE_WORDS else 1
        strides = (source.row_stride * size, source.batch_stride * size, pitch * size)
        kernel, blocks = "align_lines", ceil_div(words, each * _THREADS)
        arguments: tuple[object, ...] = (line_bytes, source.rows, source.batch, *strides, each)
    else:
        kernel = "gather_lines"
        blocks = source.batch * ceil_div(source.rows, _SQUARE) * ceil_div(source.columns, _SQUARE)
        element = {1: "unsigned char", 2: "unsigned short", 4: "unsigned"}[size]
        arguments = (
            element,
            source.columns,
            source.rows,
            source.column_stride,
            source.row_stride,
            source.batch_stride,
            pitch,
        )
    build = Build(_SOURCE, f"kb::hopper::{kernel}<{', '.join(map(str, arguments))}>")
    spec = TensorSpec.create(name, source.dtype, (source.batch * source.rows, pitch))
    return Repack(
        Launch(build, (blocks, 1, 1), (_THREADS, 1, 1), (Pointer(source.tensor), Pointer(name))),
        TensorPlan(spec, "workspace"),
        replace(source, tensor=name, row_stride=pitch, column_stride=1, batch_stride=source.rows * pitch),
    )
