"""Launches that copy an operand into a workspace that TMA can load. They are timed with the GEMM."""

from dataclasses import replace

from pipeline.compiler.program import Build
from pipeline.device.launch import Argument, Launch, Pointer, Scalar, TensorMap
from pipeline.operations.gemm.hopper.variant import BAND_ROWS, WARPGROUP, Variant, ceil_div, round_up
from pipeline.operations.gemm.hopper.view import LINE_BYTES, TMA_ALIGNMENT, Matrix
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import TensorPlan
from pipeline.tensor.spec import TensorSpec

_SOURCE = KERNELS / "gemm" / "hopper" / "repack.cu"
_THREADS = 256
_SQUARE = 64
_METADATA_STEP = 64  # the k that one register covers
_METADATA_STEPS_EACH = 4
_LARGE_WORDS = 1 << 18  # from here on there are threads enough for each to keep several loads in flight


def repack(source: Matrix, name: str, any_rows: bool = False) -> tuple[Launch, TensorPlan, Matrix]:
    """The launch, its workspace, and the copy that it leaves there. `any_rows` is for contiguous rows."""
    size, line_bytes = source.element_bytes, source.columns * source.element_bytes
    pitch = round_up(line_bytes, LINE_BYTES) // size
    args: list[Argument] = [Pointer(source.tensor), Pointer(name)]
    if source.has_contiguous_rows:
        args.append(Scalar(source.rows))
        words = source.batch * source.rows * ceil_div(line_bytes, TMA_ALIGNMENT)
        each = 4 if words >= _LARGE_WORDS else 1
        strides = (source.row_stride * size, source.batch_stride * size, pitch * size)
        kernel, blocks = "align_lines", ceil_div(words, each * _THREADS)
        arguments: tuple[object, ...] = (line_bytes, 0 if any_rows else source.rows, source.batch, *strides, each)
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
    return (
        Launch(build, (blocks, 1, 1), (_THREADS, 1, 1), tuple(args)),
        TensorPlan(spec, "workspace"),
        replace(source, tensor=name, row_stride=pitch, column_stride=1, batch_stride=source.rows * pitch),
    )


def order_metadata(variant: Variant, e: Matrix, name: str) -> tuple[Launch, TensorPlan, TensorMap]:
    """2:4 metadata as wgmma.sp's registers, padded to whole tiles, and the map by which the GEMM loads it."""
    bands = variant.patch_rows * variant.cluster_m * variant.tile_m // BAND_ROWS
    steps = round_up(variant.view.k, variant.tile_k) // _METADATA_STEP
    arguments = (e.rows, e.columns, bands, steps, e.row_stride, e.column_stride, e.batch_stride)
    build = Build(_SOURCE, f"kb::hopper::order_metadata<{', '.join(map(str, arguments))}>")
    grid = (e.batch * bands * ceil_div(steps, _METADATA_STEPS_EACH), 1, 1)
    return (
        Launch(build, grid, (WARPGROUP, 1, 1), (Pointer(e.tensor), Pointer(name))),
        TensorPlan(TensorSpec.create(name, "u32", (e.batch * bands, steps, WARPGROUP)), "workspace"),
        TensorMap(
            name,
            box=(WARPGROUP, variant.tile_k // _METADATA_STEP, variant.tile_m // BAND_ROWS),
            extent=(WARPGROUP, steps, e.batch * bands),
            stride_bytes=(4 * WARPGROUP, 4 * WARPGROUP * steps),
            dtype="u32",
        ),
    )
