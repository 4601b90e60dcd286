"""A config's tensors, with their initial values."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, cast

from pipeline.config.expressions import number, whole_number, whole_numbers
from pipeline.config.files import digest, locate, locate_function
from pipeline.config.names import Names
from pipeline.config.schema import Config, Distribution, TensorConfig
from pipeline.errors import ConfigError
from pipeline.subjects.protocol import TensorPlan
from pipeline.tensor.dtypes import DType
from pipeline.tensor.fill import Fill, FillKind
from pipeline.tensor.offsets import listed_rows
from pipeline.tensor.patterns import PATTERNS
from pipeline.tensor.recipe import check_fill
from pipeline.tensor.spec import TensorSpec

_KEYS_OF_KIND = {
    "uniform": ("min", "max", "density", "scale"),
    "normal": ("mean", "stddev", "density", "scale"),
    "integers": ("min", "max", "density"),
    "sequential": ("start", "delta"),
    "identity": (),
    "constant": ("value",),
    "sparse_meta": ("element_bits",),
    "offsets": ("value", "density"),
    "file": ("path", "dataset"),
    "function": ("function",),
    **dict.fromkeys(PATTERNS, ("mean", "stddev")),
}
_NUMBER_KEYS = ("min", "max", "mean", "stddev", "start", "delta", "value", "density")
_DEFAULTS = {field.name: field.default for field in fields(Distribution) if field.name != "kind"}


def tensor_spec(name: str, tensor: TensorConfig, names: Names) -> TensorSpec:
    key = f"tensors.{name}"
    if tensor.dtype is None:
        raise ConfigError(f"{key}.dtype: this is missing. Give an element type, such as f32.")
    if tensor.extent is None:
        raise ConfigError(f"{key}.extent: this is missing. Give the size of each axis, such as [m, n].")
    return TensorSpec.create(
        name,
        tensor.dtype,
        whole_numbers(tensor.extent, names, f"{key}.extent"),
        layout=tensor.layout or "row_major",
        stride=None if tensor.stride is None else whole_numbers(tensor.stride, names, f"{key}.stride"),
        batch=1 if tensor.batch is None else whole_number(tensor.batch, names, f"{key}.batch"),
        batch_stride=(
            None if tensor.batch_stride is None else whole_number(tensor.batch_stride, names, f"{key}.batch_stride")
        ),
    )


def plan_fill(name: str, tensor: TensorConfig, dtype: DType, config: Config, names: Names) -> Fill | None:
    init, key = (tensor.init, f"tensors.{name}.init") if tensor.init else (config.init, "init")
    if init.kind == "none" or not config.init.enabled:
        return None
    given = [field for field, default in _DEFAULTS.items() if getattr(init, field) != default]
    kind = _infer_kind(given, dtype) if init.kind == "auto" else init.kind
    used = _KEYS_OF_KIND[kind]
    if tensor.init and (unused := [field for field in given if field not in used]):
        raise ConfigError(
            f"{key}.{unused[0]}: kind {kind} does not use this. It takes: {', '.join(used) or 'no other key'}."
        )

    if kind == "offsets" and (rows := listed_rows(init.value, f"{key}.value")):
        return Fill("offsets", config.seed, value=sum(rows), group_rows=rows)
    settings: dict[str, Any] = {
        field: number(getattr(init, field), names, f"{key}.{field}") if field in _NUMBER_KEYS else getattr(init, field)
        for field in used
        if field in given and kind not in ("file", "function")
    }
    fill = Fill(cast(FillKind, kind), config.seed, config.init.provider, **settings)
    if kind == "file":
        if init.path is None:
            raise ConfigError(f"{key}.path: this is missing. Name a .npy or HDF5 file.")
        path = locate(init.path, config.folder, f"{key}.path")
        return replace(fill, path=path, name=init.dataset, digest=digest(path, f"{key}.path"))
    if kind == "function":
        path, function = locate_function(init.function or "", config.folder, f"{key}.function")
        arguments = tuple((field, names[field]) for field in config.problem)
        return replace(fill, path=path, name=function, arguments=arguments, digest=digest(path, f"{key}.function"))
    return fill


def _infer_kind(given: list[str], dtype: DType) -> str:
    """The type's usual kind, unless the keys given belong to another."""
    usual = "integers" if dtype.is_integer or dtype.lowest > 0 else "normal"
    return next((kind for kind in (usual, *_KEYS_OF_KIND) if set(given) <= set(_KEYS_OF_KIND[kind])), usual)


def plan_tensors(tensors: Mapping[str, TensorConfig], config: Config, names: Names) -> dict[str, TensorPlan]:
    return {name: _plan_tensor(name, tensor, config, names) for name, tensor in tensors.items()}


def _plan_tensor(name: str, tensor: TensorConfig, config: Config, names: Names) -> TensorPlan:
    key = f"tensors.{name}"
    if not (name.isidentifier() and name.isascii()):
        raise ConfigError(f"{key}: expressions cannot use this name. Use letters, digits and _, as in C.")
    for group, values in (("problem", config.problem), ("kernel.params", config.kernel.params)):
        if name in values:
            raise ConfigError(f"{key}: {group}.{name} has the same name. Rename one of them.")

    spec, role = tensor_spec(name, tensor, names), tensor.role or "input"
    if role != "input":
        spec.require_distinct()
    is_filled = role in ("input", "inout") or tensor.init is not None
    fill = plan_fill(name, tensor, spec.dtype, config, names) if is_filled else None
    if fill:
        check_fill(spec, fill)
    if tensor.persistent and (role != "workspace" or tensor.init is None):
        raise ConfigError(
            f"{key}.persistent: this is for a workspace with its own init, which the kernel leaves as it found it. "
            "Set role: workspace and init, or leave this out."
        )
    return TensorPlan(spec, role, fill, tensor.persistent)
