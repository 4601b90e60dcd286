"""A config's convolution: the built-in one, or the one that a user's kernel claims to compute."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from pipeline.config.expressions import whole_number, whole_numbers
from pipeline.config.names import Names
from pipeline.config.schema import Config, TensorConfig
from pipeline.errors import ConfigError, InvalidProblem, NotSupported, suggestion
from pipeline.operations.conv.keys import ROLES, SIZES, WINDOW, Direction, Operands
from pipeline.operations.conv.problem import Axis, ConvProblem, Pair
from pipeline.operations.gemm.configured import checked_problem
from pipeline.operations.gemm.tiled.plan import LARGEST_EXTENT
from pipeline.operations.tensors import plan_tensors
from pipeline.subjects.protocol import TensorPlan
from pipeline.tensor.dtypes import dtype
from pipeline.tensor.spec import TensorSpec

Window = dict[str, Pair]  # pad, stride and dilation


def builtin_problem(config: Config, names: Names) -> tuple[dict[str, TensorPlan], ConvProblem]:
    sizes = {name: whole_number(names.get(name, 1), names, f"problem.{name}") for name in (*SIZES, "groups")}
    for name in (name for name, size in sizes.items() if size < 1):
        raise InvalidProblem(f"problem.{name}: every size of a convolution is 1 or more, and this is {sizes[name]}.")
    n, h, w, c, k, r, s, groups = sizes.values()
    if c % groups or k % groups:
        raise InvalidProblem(f"problem.groups: it must divide both c = {c} and k = {k}, and {groups} does not.")
    window = _window(names)
    p, q = _output_size((h, w), (r, s), window)
    extents: dict[str, Any] = {"X": [n, h, w, c], "W": [k, r, s, c // groups], "Y": [n, p, q, k]}
    direction = cast(Direction, names.get("direction", "fprop"))
    tensors = plan_tensors(_shaped(config, names, extents, ROLES[direction].upper()), config, names)
    specs = {name.lower(): tensor.spec for name, tensor in tensors.items()}
    settings = {name: names[name] for name in ("accumulator", "alpha", "beta") if name in names}
    return tensors, _problem(specs, direction, window, settings, names.get("activation", "none"))


def _shaped(config: Config, names: Names, extents: Mapping[str, Any], roles: str) -> dict[str, TensorConfig]:
    """As in CUTLASS, A and B are the two inputs and C is like the output, so `tensors=` serves every direction."""

    def given(name: str, *keys: str) -> TensorConfig:
        tensor = config.tensors.get(name, TensorConfig())
        for key in (key for key, value in vars(tensor).items() if value and key not in ("dtype", *keys)):
            advice = (
                "The sizes are under problem"
                if key in ("extent", "batch")
                else f"It takes {', '.join(('dtype', *keys))}"
            )
            raise ConfigError(f"tensors.{name}.{key}: this cannot be set for a built-in convolution. {advice}.")
        return tensor

    usual = dict(zip(roles, (given("A"), given("B"), given("C", "init")), strict=True))
    shaped = {}
    for name, extent in extents.items():
        own = given(name, "layout", "stride", "init")
        shaped[name] = replace(own, extent=extent, dtype=own.dtype or usual[name].dtype)
    output = shaped[roles[2]] = replace(shaped[roles[2]], role="output")
    if names.get("beta"):
        shaped["C"] = replace(usual[roles[2]], extent=output.extent)
    if names.get("with_bias"):
        own = given("bias", "layout", "stride", "init")
        is_wide = output.dtype and dtype(output.dtype, f"tensors.{roles[2]}.dtype").bits >= 16
        shaped["bias"] = replace(own, extent=extents["W"][:1], dtype=own.dtype or (output.dtype if is_wide else "bf16"))
    elif "bias" in config.tensors:
        raise ConfigError("tensors.bias: this problem has no such tensor. Set problem.with_bias=true, or leave it out.")
    return shaped


def users_problem(claim: Operands, tensors: Mapping[str, TensorPlan], names: Names) -> ConvProblem:
    named = {key: name for key in ("x", "w", "y", "bias") if (name := getattr(claim, key)) is not None}
    for key, name in named.items():
        if name not in tensors:
            raise ConfigError(f"verify.conv.{key}: there is no tensor {name}. {suggestion(name, tensors)}")
    written = [key for key, name in named.items() if tensors[name].role != "input"]
    direction = next((each for each, roles in ROLES.items() if written == [roles[2]]), None)
    if not direction or tensors[named[written[0]]].role == "workspace":
        raise ConfigError(
            "verify.conv: one tensor must have role output, and the others role input. "
            "The output is y for fprop, x for dgrad and w for wgrad."
        )
    specs, window = {key: tensors[name].spec for key, name in named.items()}, _window(names)
    _check_extents(specs, window)
    return _problem(specs, direction, window, {"accumulator": names.get("accumulator")}, claim.activation)


def _check_extents(specs: Mapping[str, TensorSpec], window: Window) -> None:
    for key, axes in (("x", "n, h, w, c"), ("w", "k, r, s, c / groups"), ("y", "n, p, q, k")):
        if len(specs[key].extent) != 4 or specs[key].batch > 1:
            raise ConfigError(
                f"verify.conv.{key}: {specs[key].name} has shape {specs[key].shape}. Give it the extent [{axes}] "
                "and no batch. For another order in memory, add a layout such as nchw."
            )
        if not specs[key].size:
            raise InvalidProblem(f"verify.conv.{key}: every size is 1 or more, and these are {specs[key].extent}.")
    (n, h, w, c), (k, r, s, share) = specs["x"].extent, specs["w"].extent
    if c % share or k % (c // share):
        raise InvalidProblem(
            f"verify.conv.w: its {share} channels must divide the {c} of x into groups, and those its {k} filters."
        )
    for key, extent in {"y": (n, *_output_size((h, w), (r, s), window), k), "bias": (k,)}.items():
        if key in specs and specs[key].shape != extent:
            settings = ", ".join(f"problem.{name} = {list(pair)}" for name, pair in window.items())
            raise ConfigError(
                f"verify.conv.{key}: {specs[key].name} has shape {list(specs[key].shape)}. "
                f"With {settings}, it needs {list(extent)}."
            )


def _window(names: Names) -> Window:
    window = {}
    for name, least in WINDOW.items():
        values = whole_numbers(names.get(name, least), names, f"problem.{name}")
        if len(values) not in (1, 2):
            raise ConfigError(f"problem.{name}: give one number, or two for h and w, and not {len(values)}.")
        if min(values) < least:
            raise InvalidProblem(f"problem.{name}: it must be {least} or more, and {min(values)} is not.")
        window[name] = values[0], values[-1]
    return window


def _output_size(image: Pair, taps: Pair, window: Window) -> Pair:
    down, across = map(Axis, image, taps, *window.values())
    for axis, size_name, taps_name in ((down, "h", "r"), (across, "w", "s")):
        padded = axis.size + 2 * axis.pad
        if axis.reach > padded:
            raise InvalidProblem(
                f"problem.{taps_name}: the filter must fit in the padded image. Along {size_name} it spans "
                f"({taps_name} - 1) * dilation + 1 = {axis.reach}, and {size_name} + 2 * pad is {padded}."
            )
        if max(padded, axis.stride, axis.dilation) > LARGEST_EXTENT:
            raise NotSupported(f"{size_name} + 2 * pad, the stride and the dilation may be at most {LARGEST_EXTENT}.")
    return down.outputs, across.outputs


def _problem(
    specs: Mapping[str, TensorSpec], direction: Direction, window: Window, settings: Names, activation: Any
) -> ConvProblem:
    if direction != "fprop" and ("bias" in specs or activation != "none"):
        raise InvalidProblem(f"problem.direction: a bias and an activation are for fprop, not {direction}.")
    fields: dict[str, Any] = {"addend": specs.get("c"), "bias": specs.get("bias"), "activation": activation} | window
    problem = ConvProblem(specs["x"], specs["w"], specs["y"], direction, dtype("f32"), **fields)
    gemm = problem.gemm
    if max(gemm.m, gemm.n, gemm.k, problem.x.extent[3], problem.y.extent[3]) > LARGEST_EXTENT:
        raise NotSupported(f"A convolution may have {LARGEST_EXTENT} pixels, channels, or terms in a sum at most.")
    # The rules about types are the GEMM's.
    matrices = {"a": gemm.a, "b": gemm.b, "c": gemm.c, "d": gemm.d, "bias": gemm.bias and gemm.bias.spec}
    present = {key: spec for key, spec in matrices.items() if spec}
    checked = checked_problem(present, settings, activation, False, lambda key: f"tensors.{present[key].name}")
    return replace(problem, accumulator=checked.accumulator, alpha=checked.alpha, beta=checked.beta)
