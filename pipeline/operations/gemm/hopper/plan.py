"""The TMA + wgmma GEMM for Hopper: from a problem and its tunables to launches."""

import math
from dataclasses import replace

from pipeline.compiler.program import Build
from pipeline.device.launch import Argument, Launch, Pointer, Resident, Scalar, Struct, TensorMap
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.gemm.hopper import tunables
from pipeline.operations.gemm.hopper.any_m import variant_for_any_m
from pipeline.operations.gemm.hopper.choice import choose_variant
from pipeline.operations.gemm.hopper.l2 import l2_macros
from pipeline.operations.gemm.hopper.repack import order_metadata, repack
from pipeline.operations.gemm.hopper.variant import WARPGROUP, Variant
from pipeline.operations.gemm.hopper.view import LINE_BYTES, TMA_ALIGNMENT, WEAVE, Matrix, Operand, Vector, View
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Params, TensorPlan
from pipeline.tensor.fill import Fill
from pipeline.tensor.spec import TensorSpec

TUNABLES = (*tunables.TUNABLES, "any_m")

_SOURCE = KERNELS / "gemm" / "hopper" / "gemm.cu"
_METADATA_BOX_WORDS = 8

Macros = dict[str, int | str]


def plan(problem: GemmProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    if not facts.has_wgmma:
        raise NotSupported("gemm_hopper needs compute capability 9.0, for wgmma.")
    tunables.check_tunables(params)
    given = {name: value for name, value in params.items() if name != "any_m"}
    if params.get("any_m"):
        return plan_variant(problem, variant_for_any_m(problem, facts, given))
    return plan_variant(problem, choose_variant(View.of(problem), facts, given))


def plan_variant(problem: GemmProblem, variant: Variant) -> GemmKernel:
    """The last launch is the product, and its first arguments are the maps of A, B and any others."""
    view = variant.view
    launches, workspace = [], []
    maps: list[TensorMap | Struct] = []
    macros: Macros = {}
    for name, operand, rows, depth, sharers in (
        ("A", view.a, variant.tile_m, variant.tile_k // (2 if view.e else 1), variant.cluster_n),
        ("B", view.b, variant.load_step, variant.tile_k, variant.cluster_m),
    ):
        lines, any_rows = operand.lines, bool(variant.anchor) and operand is (view.b if view.swapped else view.a)
        if operand.is_repacked:
            launch, copy, lines = repack(lines, f"workspace_{lines.tensor}", any_rows)
            launches.append(launch)
            workspace.append(copy)
        trims = variant.trims(operand)
        maps.append(whole := _operand_map(variant, lines, operand, rows, depth, sharers, any_rows or trims))
        macros[f"{name}_LINE_BYTES"] = variant.line_bytes(operand)
        macros |= {f"{name}_BOX_LINES": math.prod(whole.box[1:]), f"{name}_TRIMMED": int(trims)}
        if trims and not operand.transposed:
            edge = replace(whole, box=(whole.box[0], (lines.rows - 1) % whole.box[1] + 1, 1))
            macros[f"{name}_MAP"], maps[-1] = "EdgedMap", Struct((whole, edge))
    if view.e and variant.orders_metadata:
        launch, copy, metadata_map = order_metadata(variant, view.e, f"workspace_{view.e.tensor}")
        launches.append(launch)
        workspace.append(copy)
        maps.append(metadata_map)
    elif view.e:
        maps.append(_tensor_map(view.e, _METADATA_BOX_WORDS, variant.tile_m))

    exchange = _exchange_workspace(variant)
    launches.append(_gemm_launch(problem, variant, maps, macros, exchange))
    return GemmKernel(
        name="gemm_hopper",
        launches=tuple(replace(launch, overlap=place > 0) for place, launch in enumerate(launches)),
        params=tunables.tunables_of(variant),
        workspace=(*workspace, *exchange),
        math="tensor_op",
    )


def _exchange_workspace(variant: Variant) -> tuple[TensorPlan, ...]:
    if variant.schedule == "split_workspace":
        partial_count, counter_count = variant.blocks, variant.tiles
    elif variant.schedule == "stream_k":
        partial_count = min(variant.tails.tiles * variant.tails.per_tile, variant.blocks)
        counter_count = variant.tails.tiles * variant.consumers * WARPGROUP // 32
    else:
        return ()
    partials = TensorSpec.create("workspace_partials", "u32", (partial_count, variant.partial_bytes // 4))
    counters = TensorSpec.create("workspace_counters", "u32", (counter_count,))
    return TensorPlan(partials, "workspace"), TensorPlan(counters, "workspace", Fill("constant"), persistent=True)


def _gemm_launch(
    problem: GemmProblem,
    variant: Variant,
    maps: list[TensorMap | Struct],
    of_maps: Macros,
    exchange: tuple[TensorPlan, ...],
) -> Launch:
    view = variant.view
    args: list[Argument] = [*maps]
    if variant.box_columns and not variant.run_bytes and view.d_lines:
        box = (variant.box_columns, variant.box_rows)[:: 1 if view.d_lines is view.d else -1]
        args.append(_tensor_map(view.d_lines, *box))
        args += [_tensor_map(view.c_lines, *box)] if view.c_lines and variant.stages_c else []
    args += [_call(problem, variant)] if variant.anchor else []
    args += [Pointer(view.c.tensor if view.c else None), Pointer(view.d.tensor)]
    args += [Pointer(each.spec.name) for each in exchange] or [Pointer(None)] * 2
    args.append(Struct(tuple(_vector(each, problem, variant) for each in _vectors(view).values())))
    args.append(Pointer(problem.offsets.name if problem.offsets else None))

    macros = _problem_macros(problem, view) | _variant_macros(variant.anchor or variant) | l2_macros(variant) | of_maps
    if variant.anchor:
        macros |= {"ANY_M": 1, "SIZE_N" if view.swapped else "SIZE_M": 0, "TEAMS": 0}
        macros |= {"ALPHA": 1, "BETA": int(bool(problem.beta))} | ({} if view.groups else {"GROUP": 0})
    is_exact = variant.schedule != "persistent" or variant.has_one_tile_each
    return Launch(
        Build(_SOURCE, "kb::hopper::gemm", tuple((name, str(value)) for name, value in macros.items())),
        grid=(variant.blocks, 1, 1) if is_exact else Resident(limit=variant.blocks),
        block=(variant.threads, 1, 1),
        args=tuple(args),
        shared_bytes=variant.shared_bytes,
        cluster=(variant.cluster_size, 1, 1) if variant.cluster_size > 1 else None,
        cooperative=bool(exchange),  # its blocks wait for one another
    )


def _call(problem: GemmProblem, variant: Variant) -> Struct:
    """A kb::hopper::Call."""
    rows, columns, teams = variant.patch_rows, variant.patch_columns, variant.blocks // variant.sharers
    counts = [problem.m, rows, columns, min(variant.group, rows), rows * columns // teams * teams, teams]
    counts += [variant.tails.per_tile, variant.tails.steps]
    factors = (Scalar(each, _scale_type(problem)) for each in (problem.alpha, problem.beta))
    return Struct((*(Scalar(count, "s32") for count in counts), *factors))


def _vector(vector: Vector | None, problem: GemmProblem, variant: Variant) -> Argument:
    pointer = Pointer(vector.tensor if vector else None)
    if not variant.anchor:
        return pointer
    if vector and problem.a_scale and vector.tensor == problem.a_scale.spec.name:
        vector = Vector.of(problem.a_scale, 0)  # the view's has lost the stride that follows m
    return Struct((pointer, Scalar(vector.step_stride if vector else 0, "s64")))


def _operand_map(
    variant: Variant, lines: Matrix, operand: Operand, rows: int, depth: int, sharers: int, is_whole: bool
) -> TensorMap:
    if operand.transposed:
        height = depth // sharers
    else:
        # Rows past the edge feed only sums that are never stored, so a lone block need not have them zeroed.
        height = rows // sharers if sharers > 1 or is_whole else min(rows, lines.rows)
    plain = _tensor_map(lines, variant.line_bytes(operand) // lines.element_bytes, height)
    # L2 fetches a whole line if this block will want the rest. Two at a time cost up to a tenth of DRAM's speed.
    plain = replace(plain, l2_promotion=0 if operand.transposed and rows < lines.columns else LINE_BYTES)
    return _woven(plain) if operand.is_gated else plain


def _woven(plain: TensorMap) -> TensorMap:
    """Its boxes take lines from the matrix's first half and from its second by turns."""
    assert plain.extent and plain.stride_bytes
    (length, lines, batch), (pitch, batch_pitch) = plain.extent, plain.stride_bytes
    return replace(
        plain,
        box=(plain.box[0], WEAVE, 2, plain.box[1] // (2 * WEAVE), 1),
        extent=(length, WEAVE, 2, lines // (2 * WEAVE), batch),
        stride_bytes=(pitch, lines // 2 * pitch, WEAVE * pitch, batch_pitch),
    )


def _vectors(view: View) -> dict[str, Vector | None]:
    return {
        "ROW_SCALE": view.a.scale,
        "COLUMN_SCALE": view.b.scale,
        "ROW_BIAS": view.a.bias,
        "COLUMN_BIAS": view.b.bias,
    }


def _tensor_map(lines: Matrix, box_width: int, box_lines: int) -> TensorMap:
    size = lines.element_bytes
    return TensorMap(
        lines.tensor,
        box=(box_width, box_lines, 1),
        extent=(lines.columns, lines.rows, lines.batch),
        stride_bytes=(lines.row_stride * size or TMA_ALIGNMENT, lines.batch_stride * size or TMA_ALIGNMENT),
        swizzle=box_width * size if box_width * size > TMA_ALIGNMENT else 0,
        dtype=f"u{lines.dtype.bits}",
    )


def _problem_macros(problem: GemmProblem, view: View) -> Macros:
    macros: Macros = {
        "SIZE_M": view.rows,
        "SIZE_N": view.columns,
        "SIZE_K": view.k,
        "ANY_M": 0,
        "BATCH": problem.batch,
        "ALPHA": float(problem.alpha).hex(),
        "BETA": float(problem.beta).hex(),
        "ACCUMULATOR": view.accumulator.name,
        "SCALE_TYPE": _scale_type(problem),
        "INPUT_BYTES": view.input_bytes,
        "INSTRUCTION_K": view.instruction_k,
        "PROMOTE": int(view.promotes),
        "SPARSE": int(view.e is not None),
        "E_BATCHED": int(view.e is not None and view.e.batch > 1),
        "D_TRANSPOSED": int(view.d_lines is view.d.t),
        "SWAPPED": int(view.swapped),
        "GATED": int(problem.gated),
        "ACTIVATION": problem.activation,
        "BLOCK_SCALED": int(view.is_block_scaled),
        "GROUPS": view.groups,
        **dict.fromkeys(("A_MAP", "B_MAP", "D_MAP"), "TensorMap"),
        "BATCH_STEPS": "",
        "ROWS": "RowsInOrder",
    }
    for name, vector in _vectors(view).items():
        fields = (
            (vector.dtype.cuda, vector.batch_stride, vector.stride, vector.step_stride, vector.block) if vector else ()
        )
        macros[name] = f"Vector<{', '.join(map(str, fields))}>" if vector else "Absent"
    for name, operand in (("A", view.a), ("B", view.b)):
        macros[f"{name}_TYPE"] = operand.lines.dtype.name
        macros[f"{name}_TRANSPOSED"] = int(operand.transposed)
        macros[f"{name}_BATCHED"] = int(operand.lines.batch > 1)
        macros[f"{name}_REPACKED"] = int(operand.is_repacked)
    for name, matrix in (("C", view.c or view.d), ("D", view.d)):
        macros[f"{name}_TYPE"] = matrix.dtype.cuda
        macros[f"{name}_ROW_STRIDE"] = matrix.row_stride
        macros[f"{name}_COLUMN_STRIDE"] = matrix.column_stride
        macros[f"{name}_BATCH_STRIDE"] = matrix.batch_stride
    return macros


def _scale_type(problem: GemmProblem) -> str:
    """What alpha * sum + beta * C is computed in. Integer sums stay exact for as long as they can."""
    if not problem.accumulator.is_integer:
        return "f32"
    if problem.is_fused:
        return "f64"
    if (problem.alpha, problem.beta) == (1, 0):
        return "s32"
    c_is_whole = not problem.beta or (problem.c is not None and problem.c.dtype.is_integer)
    return "s64" if problem.has_whole_scalars and c_is_whole else "f64"


def _variant_macros(variant: Variant) -> Macros:
    given = ("tile_m", "tile_n", "tile_k", "stages", "cluster_m", "cluster_n", "split_k")
    derived = (
        *("consumers", "threads", "band_registers", "stage_bytes"),
        *("boxes_offset", "box_columns", "held_boxes", "run_bytes", "staggered_steps", "long_turn"),
        *("load_step", "width_step", "scale_run", "wgmma_n", "wgmma_registers"),
        *("loader_registers", "consumer_registers"),
    )
    return {name.upper(): getattr(variant, name) for name in (*given, *derived)} | {
        "SPLIT_IN_CLUSTER": int(variant.schedule == "split_cluster"),
        "ONE_TILE_EACH": int(variant.has_one_tile_each),
        "PROMOTES_AHEAD": int(variant.promotes_ahead),
        "PARKS": int(variant.parks),
        "STAGES_C": int(variant.stages_c),
        "HOLDS_C": int(variant.c_registers > 0),
        "E_ORDERED": int(variant.orders_metadata),
        "RUNS_AHEAD": int(variant.runs_ahead),
        "GROUP": variant.group if variant.view.groups else min(variant.group, variant.patch_rows),
        "TAKES_TURNS": int(variant.takes_turns),
        "TEAMS": variant.blocks // variant.sharers,
        "TAILS": variant.tails.per_tile,
        "TAIL_STEPS": variant.tails.steps,
        "HAND_OVER_STEPS": math.ceil(variant.hand_over_steps),
    }
