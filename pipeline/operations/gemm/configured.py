"""A config's GEMM: the built-in one, or the one that a user's kernel claims to compute."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipeline.config.expressions import number, whole_number
from pipeline.config.names import Names
from pipeline.config.schema import Config, Distribution, TensorConfig
from pipeline.errors import ConfigError, InvalidProblem, NotSupported, suggestion
from pipeline.operations.gemm.keys import Operands
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.tensors import plan_tensors
from pipeline.subjects.protocol import TensorPlan
from pipeline.tensor.dtypes import DType, dtype
from pipeline.tensor.spec import TensorSpec

_COLUMNS_A_METADATA_WORD = 16
_ACCUMULATORS = ("f16", "f32", "f64", "s32", "s64", "cf32", "cf64")


def builtin_problem(config: Config, names: Names) -> tuple[dict[str, TensorPlan], GemmProblem]:
    m, n, k, batch = (_size(name, names) for name in ("m", "n", "k", "batch"))
    given = {name: config.tensors.get(name, TensorConfig()) for name in "ABCDE"}
    for name, tensor in given.items():
        for key in ("extent", "batch", "role"):
            if getattr(tensor, key) is not None:
                raise ConfigError(
                    f"tensors.{name}.{key}: a built-in GEMM sets this itself. Use problem.m, n, k and batch."
                )
    c, d = given["C"], given["D"]
    if d.layout is None and d.stride is None:
        d = replace(d, layout=c.layout, stride=c.stride, batch_stride=d.batch_stride or c.batch_stride or None)
    shaped = {
        "A": replace(given["A"], extent=[m, k]),
        "B": replace(given["B"], extent=[k, n]),
        "C": replace(c, extent=[m, n]),
        "D": replace(d, extent=[m, n], dtype=d.dtype or c.dtype, layout=d.layout or c.layout, role="output"),
    }
    if config.kernel.builtin == "gemm_sparse":
        if k % _COLUMNS_A_METADATA_WORD:
            raise InvalidProblem(
                f"problem.k: a 2:4 sparse A needs a multiple of {_COLUMNS_A_METADATA_WORD}, and {k} is not."
            )
        shaped["A"] = replace(shaped["A"], extent=[m, k // 2])
        e = given["E"]
        metadata = e.init or Distribution(kind="sparse_meta")
        shaped["E"] = replace(e, extent=[m, k // _COLUMNS_A_METADATA_WORD], dtype=e.dtype or "u16", init=metadata)
    tensors = plan_tensors({name: replace(each, batch=batch) for name, each in shaped.items()}, config, names)
    return tensors, _problem({name.lower(): tensor.spec for name, tensor in tensors.items()}, names)


def users_problem(operands: Operands, tensors: Mapping[str, TensorPlan], names: Names) -> GemmProblem:
    specs = {}
    for key in "abcde":
        if (name := getattr(operands, key)) is None:
            continue
        if name not in tensors:
            raise ConfigError(f"verify.gemm.{key}: there is no tensor {name}. {suggestion(name, tensors)}")
        roles = ("output", "inout") if key == "d" else ("input", "inout")
        if tensors[name].role not in roles:
            raise ConfigError(f"verify.gemm.{key}: {name} has role {tensors[name].role}. Make it {' or '.join(roles)}.")
        specs[key] = tensors[name].spec
        if len(specs[key].extent) != 2:
            raise ConfigError(
                f"verify.gemm.{key}: {name} is no matrix. Give it two extents, "
                f"and tensors.{name}.batch if there are several."
            )
    (m, n), k = specs["d"].extent, specs["b"].extent[0]
    wanted = {"a": (m, k / 2 if "e" in specs else k), "b": (k, n), "c": (m, n), "e": (m, k / _COLUMNS_A_METADATA_WORD)}
    for key, spec in specs.items():
        if spec.extent != wanted.get(key, spec.extent) or spec.batch != specs["d"].batch:
            raise ConfigError(
                f"verify.gemm.{key}: {spec.name} has shape {spec.shape}, which does not fit m = {m}, n = {n}, k = {k} "
                f"and batch = {specs['d'].batch}. A is m x k and B is k x n; transpose with a layout."
            )
    problem = _problem(specs, names)
    if problem.beta and not problem.c:
        raise ConfigError(f"verify.gemm.c: problem.beta is {problem.beta}, so a C is needed. Name it here.")
    return problem


def _size(name: str, names: Names) -> int:
    size, least = whole_number(names.get(name, 1), names, f"problem.{name}"), int(name == "batch")
    if size < least:
        raise ConfigError(f"problem.{name}: {size} is too small. Use {least} or more.")
    return size


def _problem(specs: Mapping[str, TensorSpec], names: Names) -> GemmProblem:
    a, b, e = specs["a"], specs["b"], specs.get("e")
    if e and (a.dtype.bits != 16 or e.dtype.name != "u16"):
        raise NotSupported(f"a sparse GEMM takes a 16-bit A and u16 metadata, not {a.dtype.name} and {e.dtype.name}")
    problem = GemmProblem(
        a,
        b,
        specs.get("c"),
        specs["d"],
        accumulator=_accumulator(a.dtype, b.dtype, names.get("accumulator")),
        alpha=number(names.get("alpha", 1), names, "problem.alpha"),
        beta=number(names.get("beta", 0), names, "problem.beta"),
        operator=_operator(a.dtype, b.dtype, names.get("operator")),
        e=e,
        fast_accumulation=bool(names.get("fast_accumulation")),
    )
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


def _accumulator(a: DType, b: DType, asked: str | None) -> DType:
    precision = max(a.precision, b.precision)
    if "complex" in (a.kind, b.kind):
        needed = dtype("cf64" if precision > 24 else "cf32")
    elif a.is_integer and b.is_integer:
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
