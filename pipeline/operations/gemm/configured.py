"""A config's GEMM: the built-in one, or the one that a user's kernel claims to compute."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pipeline.config.expressions import number, whole_number
from pipeline.config.names import Names
from pipeline.config.schema import Config, Distribution, Expr, TensorConfig
from pipeline.errors import ConfigError, InvalidProblem, NotSupported, suggestion
from pipeline.operations.gemm.keys import KEYS, Operands
from pipeline.operations.gemm.problem import SCALE_BLOCK, GemmProblem, Spread
from pipeline.operations.tensors import plan_tensors
from pipeline.subjects.protocol import TensorPlan
from pipeline.tensor.dtypes import DType, dtype
from pipeline.tensor.spec import TensorSpec

_COLUMNS_A_METADATA_WORD = 16
_ACCUMULATORS = ("f16", "f32", "f64", "s32", "s64", "cf32", "cf64")
_DEFAULT_GROUPS = 8
MOST_GROUPS = 2**16
_MOST_GROUPED_ROWS = 2**31 - 1
# The tensors that not every problem has, and what brings each in.
_OPTIONAL = {
    "bias": "problem.with_bias=true",
    "A_scale": "problem.scaling to tensor, row or block",
    "B_scale": "problem.scaling to tensor, row or block",
    "offsets": "kernel=gemm_grouped",
}


def builtin_problem(config: Config, names: Names) -> tuple[dict[str, TensorPlan], GemmProblem]:
    m, n, k, batch = (_size(name, names) for name in ("m", "n", "k", "batch"))
    groups = _groups(config, names, batch)
    given = {name: config.tensors.get(name, TensorConfig()) for name in KEYS.tensors}
    for name, tensor in given.items():
        for key in ("extent", "role") if name == "bias" else ("extent", "batch", "role"):
            if getattr(tensor, key) is not None:
                raise ConfigError(
                    f"tensors.{name}.{key}: a built-in GEMM sets this itself. Use problem.m, n, k and batch."
                )
    gated = bool(names.get("gated"))
    if gated and n % 2:
        raise InvalidProblem(f"problem.n: gating pairs the two halves of n, and {n} is odd. Use an even n.")
    c, d = given["C"], given["D"]
    if d.layout is None and d.stride is None and not gated:
        d = replace(d, layout=c.layout, stride=c.stride, batch_stride=d.batch_stride or c.batch_stride or None)
    d = replace(d, dtype=d.dtype or c.dtype, layout=d.layout or c.layout, role="output")
    shaped = {
        "A": replace(given["A"], extent=[m, k], batch=batch),
        "B": replace(given["B"], extent=[k, n], batch=groups or batch),
        "C": replace(c, extent=[m, n], batch=batch),
        "D": replace(d, extent=[m, n // 2 if gated else n], batch=batch),
    }
    if config.kernel.builtin == "gemm_sparse":
        shaped["A"] = replace(shaped["A"], extent=[m, k // 2])
        shaped["E"] = _metadata(given["E"], m, k, batch)
    if names.get("with_bias"):
        usual = c.dtype if c.dtype and dtype(c.dtype, "tensors.C.dtype").bits >= 16 else "bf16"
        shaped["bias"] = replace(given["bias"], extent=[n], dtype=given["bias"].dtype or usual)
    if (scaling := str(names.get("scaling", "none"))) != "none":
        shaped["A_scale"], shaped["B_scale"] = _scales(scaling, given, (m, n, k), (batch, groups or batch))
    if groups:
        init = given["offsets"].init or Distribution(kind="offsets", value=m)
        shaped["offsets"] = replace(given["offsets"], extent=[groups], dtype=given["offsets"].dtype or "s32", init=init)
    for name in (_OPTIONAL.keys() & config.tensors.keys()) - shaped.keys():
        raise ConfigError(f"tensors.{name}: this problem has no such tensor. Set {_OPTIONAL[name]}, or leave it out.")

    tensors = plan_tensors(shaped, config, names)
    specs = {name.lower(): tensor.spec for name, tensor in tensors.items()}
    if scaling != "none" and not all(specs[key].dtype.name in ("e4m3", "e5m2") for key in "ab"):
        raise InvalidProblem(
            f"problem.scaling: this is for fp8, not {specs['a'].dtype} times {specs['b'].dtype}. Use tensors=e4m3."
        )
    problem = checked_problem(
        specs, names, str(names.get("activation", "none")), gated, lambda key: f"tensors.{specs[key].name}"
    )
    return tensors, problem


def _groups(config: Config, names: Names, batch: int) -> int:
    """0 for a problem that is not grouped."""
    if "groups" not in names and config.kernel.builtin != "gemm_grouped":
        return 0
    groups = whole_number(names.get("groups", _DEFAULT_GROUPS), names, "problem.groups")
    if not 1 <= groups <= MOST_GROUPS:
        raise ConfigError(f"problem.groups: {groups} is out of range. Use a value from 1 to {MOST_GROUPS}.")
    if batch > 1:
        raise InvalidProblem("problem.batch: a grouped GEMM has no batch. Use more groups in its place.")
    return groups


def _metadata(given: TensorConfig, m: int, k: int, batch: int) -> TensorConfig:
    if k % _COLUMNS_A_METADATA_WORD:
        raise InvalidProblem(
            f"problem.k: a 2:4 sparse A needs a multiple of {_COLUMNS_A_METADATA_WORD}, and {k} is not."
        )
    init = given.init or Distribution(kind="sparse_meta")
    return replace(given, extent=[m, k // _COLUMNS_A_METADATA_WORD], batch=batch, dtype=given.dtype or "u16", init=init)


def _scales(
    scaling: str, given: Mapping[str, TensorConfig], sizes: tuple[int, int, int], batches: tuple[int, int]
) -> list[TensorConfig]:
    """They are column-major, so that the scales of one step of k lie together for all of a tile's rows."""
    m, n, k = sizes
    extents: dict[str, tuple[list[Expr], list[Expr]]] = {
        "tensor": ([1, 1], [1, 1]),
        "row": ([m, 1], [1, n]),
        "block": ([m, _blocks(k)], [_blocks(k), _blocks(n)]),
    }
    return [
        replace(each, extent=extent, batch=batch, dtype=each.dtype or "f32", layout=each.layout or "column_major")
        for each, extent, batch in zip((given["A_scale"], given["B_scale"]), extents[scaling], batches, strict=True)
    ]


def users_problem(operands: Operands, tensors: Mapping[str, TensorPlan], names: Names) -> GemmProblem:
    specs = {}
    for key in map(str.lower, KEYS.tensors):
        if (name := getattr(operands, key)) is None:
            continue
        if name not in tensors:
            raise ConfigError(f"verify.gemm.{key}: there is no tensor {name}. {suggestion(name, tensors)}")
        roles = ("output", "inout") if key == "d" else ("input", "inout")
        if tensors[name].role not in roles:
            raise ConfigError(f"verify.gemm.{key}: {name} has role {tensors[name].role}. Make it {' or '.join(roles)}.")
        specs[key] = tensors[name].spec
        if key in "abcde" and len(specs[key].extent) != 2:
            raise ConfigError(
                f"verify.gemm.{key}: {name} is no matrix. Give it two extents, "
                f"and tensors.{name}.batch if there are several."
            )
    _check_matrices(specs, operands.gated)
    problem = checked_problem(specs, names, operands.activation, operands.gated, lambda key: f"verify.gemm.{key}")
    if problem.beta and not problem.c:
        raise ConfigError(f"verify.gemm.c: problem.beta is {problem.beta}, so a C is needed. Name it here.")
    return problem


def _check_matrices(specs: Mapping[str, TensorSpec], gated: bool) -> None:
    d, k, offsets = specs["d"], specs["b"].extent[0], specs.get("offsets")
    m, n = d.extent[0], d.extent[1] * (2 if gated else 1)
    if offsets and (d.batch, specs["b"].batch) != (1, offsets.size):
        raise ConfigError(
            f"verify.gemm.offsets: {offsets.name} ends {offsets.size} groups. "
            f"Give {specs['b'].name} a batch of as many matrices, and the others no batch."
        )
    wanted = {"a": (m, k / 2 if "e" in specs else k), "b": (k, n), "c": (m, n), "e": (m, k / _COLUMNS_A_METADATA_WORD)}
    for key in (key for key in wanted if key in specs):
        spec = specs[key]
        if spec.extent != wanted[key] or (spec.batch != d.batch and not (offsets and key == "b")):
            raise ConfigError(
                f"verify.gemm.{key}: {spec.name} has shape {spec.shape}, which does not fit m = {m}, n = {n}, k = {k} "
                f"and batch = {d.batch}. A is m x k and B is k x n; transpose with a layout."
                + " With gating, D is m x n/2."
                * gated
            )


def _blocks(size: int) -> int:
    return -(-size // SCALE_BLOCK)


def _spread(spec: TensorSpec, key: str, axes: tuple[Mapping[int, int], ...], batch: int, is_column: bool) -> Spread:
    """`axes` gives the block for each size that an axis may have. A vector is a column or a row."""
    extent = spec.extent if len(spec.extent) != 1 else (*spec.extent, 1) if is_column else (1, *spec.extent)
    if len(extent) != 2 or any(size not in sizes for size, sizes in zip(extent, axes, strict=True)):
        rows, columns = (" or ".join(map(str, sorted(sizes))) for sizes in axes)
        raise ConfigError(f"{key}: {spec.name} has extent {list(spec.extent)}. It needs {rows} rows of {columns}.")
    if spec.batch not in (1, batch):
        raise ConfigError(f"{key}: {spec.name} has a batch of {spec.batch}. Use {batch}, or none to share one.")
    if spec.strides is None or spec.dtype.bits < 8 or spec.dtype.kind == "complex":
        raise NotSupported(f"{key}: {spec.name} needs a real type of 8 bits or more, and no interleaved layout.")
    return Spread(spec, (extent[0], extent[1]), (axes[0][extent[0]], axes[1][extent[1]]))


def _spreads(specs: Mapping[str, TensorSpec], key_of: Callable[[str], str]) -> dict[str, Any]:
    m, (k, n), a_batch, b_batch = specs["d"].extent[0], specs["b"].extent, specs["a"].batch, specs["b"].batch
    along_k = {_blocks(k): SCALE_BLOCK, 1: 1}
    forms = {
        "bias": (({1: 1}, {n: 1}), b_batch, False),
        "a_scale": (({m: 1, 1: 1}, along_k), a_batch, True),
        "b_scale": ((along_k, {_blocks(n): SCALE_BLOCK, n: 1, 1: 1}), b_batch, False),
    }
    return {key: _spread(specs[key], key_of(key), *form) for key, form in forms.items() if key in specs}


def _size(name: str, names: Names) -> int:
    size, least = whole_number(names.get(name, 1), names, f"problem.{name}"), int(name == "batch")
    if size < least:
        raise ConfigError(f"problem.{name}: {size} is too small. Use {least} or more.")
    return size


def checked_problem(
    specs: Mapping[str, TensorSpec], names: Names, activation: Any, gated: bool, key_of: Callable[[str], str]
) -> GemmProblem:
    a, b, e, offsets = specs["a"], specs["b"], specs.get("e"), specs.get("offsets")
    if offsets and (offsets.dtype.name != "s32" or len(offsets.shape) != 1 or not offsets.is_contiguous):
        raise ConfigError(f"{key_of('offsets')}: {offsets.name} must be a packed vector of s32. Make it one.")
    if offsets and (e or specs["d"].extent[0] > _MOST_GROUPED_ROWS):
        raise NotSupported(f"a grouped GEMM takes a dense A of at most {_MOST_GROUPED_ROWS} rows")
    is_scaled = "a_scale" in specs or "b_scale" in specs
    if e and (a.dtype.bits != 16 or e.dtype.name != "u16"):
        raise NotSupported(f"a sparse GEMM takes a 16-bit A and u16 metadata, not {a.dtype.name} and {e.dtype.name}")
    problem = GemmProblem(
        a,
        b,
        specs.get("c"),
        specs["d"],
        accumulator=_accumulator(a.dtype, b.dtype, names.get("accumulator"), is_scaled),
        alpha=number(names.get("alpha", 1), names, "problem.alpha"),
        beta=number(names.get("beta", 0), names, "problem.beta"),
        operator=_operator(a.dtype, b.dtype, names.get("operator")),
        e=e,
        fast_accumulation=bool(names.get("fast_accumulation")),
        activation=activation,
        gated=gated,
        offsets=offsets,
        **_spreads(specs, key_of),
    )
    if problem.is_fused and problem.accumulator.kind == "complex":
        raise InvalidProblem("problem: a bias, an activation, gating and scales are for real types. Leave them out.")
    largest = dtype("f64" if problem.accumulator.precision > 32 else "f32").highest
    for name, value in (("alpha", problem.alpha), ("beta", problem.beta)):
        if abs(value) > largest:
            raise ConfigError(f"problem.{name}: {value} overflows the epilogue. Keep it within {largest:.3g}.")
    for spec in (problem.c, problem.d):
        if spec and (spec.dtype.kind == "complex") != (problem.accumulator.kind == "complex"):
            raise InvalidProblem(
                f"tensors.{spec.name}.dtype: {spec.dtype.name} does not go with a sum in {problem.accumulator.name}. "
                "Make all complex, or none."
            )
    return problem


def _accumulator(a: DType, b: DType, asked: str | None, is_scaled: bool) -> DType:
    precision = max(a.precision, b.precision)
    if "complex" in (a.kind, b.kind):
        needed = dtype("cf64" if precision > 24 else "cf32")
    elif a.is_integer and b.is_integer and not is_scaled:
        needed = dtype("s64" if max(a.bits, b.bits) > 32 else "s32")
    else:
        needed = dtype("f64" if precision > 24 else "f32")
    if asked is None:
        return needed
    chosen = dtype(str(asked), "problem.accumulator")
    suitable = [
        name
        for name in _ACCUMULATORS
        if dtype(name).kind == needed.kind or (needed.is_integer and name in ("f32", "f64"))
    ]
    if chosen.name not in suitable:
        raise InvalidProblem(
            f"problem.accumulator: {chosen.name} cannot sum {a.name} times {b.name}. Use {' or '.join(suitable)}."
        )
    return chosen


def _operator(a: DType, b: DType, asked: Any) -> Any:
    are_bits = a.name == b.name == "b1"
    if asked is None:
        return "xor" if are_bits else "multiply"
    if asked not in (operators := ("multiply", "xor", "and")):
        raise ConfigError(f"problem.operator: there is no {asked}. {suggestion(str(asked), operators)}")
    if asked != "multiply" and not are_bits:
        raise InvalidProblem(f"problem.operator: {asked} is for b1 inputs, not {a.name} and {b.name}. Leave it out.")
    return "and" if are_bits and asked == "multiply" else asked
