"""A convolution as a launch of the Hopper GEMM's kernel, in the variant that its cost model expects to be fastest."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pipeline.device.launch import TensorMap
from pipeline.device.protocol import DeviceFacts
from pipeline.errors import NotSupported
from pipeline.operations.conv.hopper.operands import Implicit, filters, patches, phase_maps, phases_suit_tma, pixels
from pipeline.operations.conv.hopper.walk import Walk
from pipeline.operations.conv.problem import ConvProblem
from pipeline.operations.conv.repack import Copies
from pipeline.operations.gemm.hopper.choice import choose_variant
from pipeline.operations.gemm.hopper.cost import estimate_us
from pipeline.operations.gemm.hopper.plan import plan_variant
from pipeline.operations.gemm.hopper.variant import BAND_ROWS, MAX_TILE, Variant, ceil_div, round_up
from pipeline.operations.gemm.hopper.view import LINE_BYTES, Operand, View
from pipeline.operations.gemm.kernel import GemmKernel
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.resources import KERNELS
from pipeline.subjects.protocol import Params
from pipeline.tensor.spec import TensorSpec

_SOURCE = KERNELS / "conv" / "hopper" / "conv.cu"
_MOST_WITH_HALVES = 0.85  # of the terms that whole lines give


def plan(problem: ConvProblem, facts: DeviceFacts, params: Params) -> GemmKernel:
    gemm, variant = _cheapest([partial(_planned, problem, facts, *each) for each in _line_options(problem, params)])
    kernel = plan_variant(gemm.problem, variant)
    *repacks, launch = kernel.launches
    macros, args = dict(launch.build.defines) | gemm.macros(variant), list(launch.args)
    for place, (name, operand) in enumerate((("A", variant.view.a), ("B", variant.view.b))):
        if isinstance(operand.lines, Implicit) and isinstance(plain := args[place], TensorMap):
            macros[f"{name}_MAP"], args[place] = operand.lines.cuda(operand.transposed), operand.lines.tensor_map(plain)
    if variant.view.is_scattered and isinstance(plain := args[2], TensorMap):
        macros["D_MAP"], args[2] = "kb::conv::Phases", phase_maps(problem, gemm.walk, plain)
    build = replace(launch.build, source=_SOURCE, defines=tuple(macros.items()))
    return gemm.copies.around(replace(kernel, launches=(*repacks, replace(launch, build=build, args=tuple(args)))))


def _line_options(problem: ConvProblem, params: Params) -> list[tuple[int, Params]]:
    """Each tap is filled up to whole lines. Half lines waste less on channels such as 96, but TMA needs more."""
    size, channels = problem.inputs[0].dtype.bits // 8, problem.channels[problem.direction == "dgrad"]
    half = LINE_BYTES // 2 // size
    padded = round_up(channels, half)
    halves_pay = padded < _MOST_WITH_HALVES * round_up(channels, 2 * half)
    if problem.direction == "wgrad":
        return [(half if halves_pay and size == 2 else 2 * half, params)]
    if "tile_k" in params:
        return [(half if int(params["tile_k"] or 0) % (2 * half) else 2 * half, params)]
    depths = (half, 3 * half) if halves_pay else ()
    return [(2 * half, params), *((half, {**params, "tile_k": depth}) for depth in depths)]


def _planned(problem: ConvProblem, facts: DeviceFacts, line: int, params: Params) -> "Planned":
    gemm = (_OverPixels if problem.direction == "wgrad" else _OverTaps)(problem, line)
    return gemm, gemm.choose(facts, params)


class _ImplicitGemm(ABC):
    problem: GemmProblem  # its sizes, types and epilogue; `view` has the operands
    view: View

    def __init__(self, conv: ConvProblem, line: int) -> None:
        self.conv, self.line, self.walk, self.copies = conv, line, Walk.of(conv), Copies(conv.output.name)
        self.channels = round_up(conv.channels[conv.direction == "dgrad"], self.line)  # the terms of one tap

    @abstractmethod
    def choose(self, facts: DeviceFacts, params: Params) -> Variant: ...

    def macros(self, variant: Variant) -> dict[str, str]:
        channels = dict.fromkeys(("CHANNELS", "CHANNELS_AT_ONCE"), str(self.channels))
        return self.walk.macros | {"TAPS": str(self.conv.taps)} | channels


class _OverTaps(_ImplicitGemm):
    """fprop and dgrad: a row for each pixel of the output, and a term for each tap and channel."""

    def __init__(self, conv: ConvProblem, line: int) -> None:
        super().__init__(conv, line)
        walk, copies = self.walk, self.copies
        (image, w), is_backward, phases = conv.inputs, conv.direction == "dgrad", len(walk.phases)
        # A phase with no tap sums one step of zeros.
        self.depths = [max(down.number * across.number * self.channels, self.line) for down, across in walk.phases]
        terms, columns = sum(self.depths) // phases, conv.output.extent[3]

        def result(spec: TensorSpec) -> TensorSpec:
            return TensorSpec.create(spec.name, spec.dtype, (walk.pixels, columns), batch=phases)

        b = TensorSpec.create(w.name, w.dtype, (terms, columns))
        self.problem = replace(conv.gemm, b=b, c=conv.addend and result(conv.addend), d=result(conv.output))
        plain = View.of(self.problem)
        self.view = replace(
            plain,
            a=Operand(patches(image, walk, terms, copies), transposed=False),
            b=replace(filters(w, walk, terms, is_backward, copies), bias=plain.b.bias),
        )
        if is_backward and conv.stride != (1, 1):  # a phase of one pixel needs the stride between pixels too
            c, d = plain.c and replace(plain.c, row_stride=columns), replace(plain.d, row_stride=columns)
            self.view = replace(self.view, c=c, d=d, is_scattered=True, has_d_map=phases_suit_tma(conv))

    def choose(self, facts: DeviceFacts, params: Params) -> Variant:
        given = dict(params)
        if self.view.is_scattered:
            _settle(given, "a strided dgrad", swap=False)
        if len(set(self.depths)) > 1:
            _settle(given, "a dgrad whose phases have unequal taps", schedule="persistent", split_k=1)
        variant = choose_variant(self.view, facts, given)
        if self.view.b.transposed and self.conv.taps > 1 and self.channels % variant.tile_k:
            if "tile_k" in given:
                raise NotSupported(f"conv2d_hopper: tile_k must divide {self.channels}, the terms of each tap.")
            return choose_variant(self.view, facts, given | {"tile_k": self.line})
        return variant

    def macros(self, variant: Variant) -> dict[str, str]:
        macros = super().macros(variant) | {"SIZE_K": str(max(self.depths))}
        macros["CHANNELS_AT_ONCE"] = str(math.gcd(self.channels, variant.tile_k))
        if len(set(self.depths)) > 1:
            macros["BATCH_STEPS"] = ",".join(str(ceil_div(depth, variant.tile_k)) for depth in self.depths)
        if self.view.is_scattered:
            sizes = (*self.conv.x.extent[1:3], *self.conv.stride)
            macros["ROWS"] = f"kb::conv::PixelsOfPhase<{', '.join(map(str, sizes))}>"
        return macros


class _OverPixels(_ImplicitGemm):
    """wgrad: a row for each filter, a column for each tap and channel, and a term for each pixel of Y."""

    def __init__(self, conv: ConvProblem, line: int) -> None:
        super().__init__(conv, line)
        walk, copies = self.walk, self.copies
        if conv.taps > 1 and conv.channels[0] != self.channels:
            extent = (*conv.w.extent[:3], self.channels)
            addend = conv.addend and copies.packed(conv.addend, extent)
            conv = replace(conv, w=copies.packed(conv.w, extent), addend=addend)
        (k, _, _, c), y = conv.w.extent, pixels(conv.y, copies)

        def result(spec: TensorSpec) -> TensorSpec:
            return TensorSpec.create(spec.name, spec.dtype, (k, conv.taps * c))

        b = TensorSpec.create(conv.x.name, conv.x.dtype, (walk.pixels, conv.taps * c))
        x = patches(conv.x, walk, conv.taps * c, copies)
        self.problem = replace(self.conv.gemm, b=b, c=conv.addend and result(conv.addend), d=result(conv.w))
        self.view = replace(
            View.of(self.problem),
            a=Operand(y, transposed=True) if y.dtype.bits == 16 else Operand(y.t, transposed=False),
            b=Operand(x, transposed=True, widest_line=line * x.element_bytes),
        )

    def choose(self, facts: DeviceFacts, params: Params) -> Variant:
        """A line must lie within one tap, so tiles start at multiples of a line. As tile_m, they always do."""
        given = dict(params)
        if self.view.b.goes_by_registers:
            _settle(given, "a wgrad in tf32", swap=True)
        step = self.line if self.view.input_bytes == 2 else BAND_ROWS
        options: list[dict[str, int]] = [{"swap": True}]
        options += [{"swap": False, "tile_n": width} for width in range(step, MAX_TILE + 1, step)]
        allowed = [given | each for each in options if all(given.get(name, each[name]) == each[name] for name in each)]
        if not allowed:
            raise NotSupported(
                f"conv2d_hopper: wgrad needs swap=true, or a tile_n that is a multiple of {step} up to {MAX_TILE}."
            )
        return _cheapest([partial(self._with, facts, each) for each in allowed])[1]

    def _with(self, facts: DeviceFacts, params: Params) -> "Planned":
        return self, choose_variant(self.view, facts, params)


def _settle(given: dict, subject: str, **needed: object) -> None:
    for name, value in needed.items():
        if given.setdefault(name, value) != value:
            raise NotSupported(f"conv2d_hopper: {subject} needs {name}={str(value).lower()}.")


Planned = tuple[_ImplicitGemm, Variant]


def _cheapest(options: Sequence[Callable[[], Planned]]) -> Planned:
    planned, refusals = [], []
    for option in options:
        try:
            planned.append(option())
        except NotSupported as refusal:
            refusals.append(refusal)
    if not planned:
        raise refusals[0]
    return min(planned, key=lambda each: estimate_us(each[1]))
