"""Gives a tensor its initial values."""

import struct
from dataclasses import astuple, replace
from functools import lru_cache, partial

import numpy as np

from pipeline.compiler.program import Build
from pipeline.device.protocol import Device
from pipeline.errors import ConfigError
from pipeline.tensor.dtypes import DType
from pipeline.tensor.files import flat_chunks, open_array
from pipeline.tensor.fill import Fill
from pipeline.tensor.functions import call_function
from pipeline.tensor.offsets import deal_offsets
from pipeline.tensor.patterns import PATTERNS, with_pattern
from pipeline.tensor.recipe import block_parts, make_recipe, random_key, real_type
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor.values import COSINE, LOG, SINE, values
from pipeline.tensor_ops.tensor_kernels import address, launch, tensor_build
from pipeline.tensor_ops.transfer import download, upload, upload_chunks
from pipeline.tensor_ops.walk import Walk, plan_walk, stored_region

_HOST_CHUNK = 1 << 16  # elements, so that NumPy's temporaries stay in cache


def fill_build(dtype: DType) -> Build:
    return tensor_build("fill", dtype)


def fill(device: Device, ref: TensorRef, fill: Fill) -> None:
    """Writes the logical elements only. Where elements overlap, the one with the lowest index gives the value."""
    spec = ref.spec
    if fill.kind in ("file", "function"):
        _fill_from_outside(device, ref, fill)
    elif fill.kind in PATTERNS:
        _fill_with_pattern(device, ref, fill)
    elif fill.kind == "offsets":
        upload(device, ref, deal_offsets(spec, fill, random_key(fill.seed, spec.name)))
    elif fill.provider == "host" or (spec.is_tangled and spec.overlaps):
        recipe, starts = make_recipe(spec, fill), range(0, spec.size, _HOST_CHUNK)
        chunks = (values(recipe, spec.dtype, start, min(start + _HOST_CHUNK, spec.size)) for start in starts)
        upload_chunks(device, ref, chunks)
    else:
        walk, packed_recipe = _plan(spec, fill)
        launch(device, fill_build(spec.dtype), walk.items, address(ref), walk.argument, packed_recipe)


@lru_cache(maxsize=1024)
def _plan(spec: TensorSpec, fill: Fill) -> tuple[Walk, bytes]:
    walk = plan_walk(spec, "blocks", block_parts(spec.dtype) // spec.dtype.parts, stored_region(spec))
    return walk, struct.pack("8Q6d16f", *astuple(make_recipe(spec, fill)), *LOG, *SINE, *COSINE)


def _fill_with_pattern(device: Device, ref: TensorRef, wanted: Fill) -> None:
    fill(device, ref, replace(wanted, kind="normal"))
    normal = download(device, ref)
    if ref.spec.dtype.kind != "float" or ref.spec.dtype.bits < 16:  # wider floats hold the patterns' values as they are
        normal = normal.astype(real_type(ref.spec.dtype))
    upload(device, ref, with_pattern(wanted.kind, normal, random_key(wanted.seed, ref.spec.name)))


def _fill_from_outside(device: Device, ref: TensorRef, fill: Fill) -> None:
    assert fill.path
    key = f"tensors.{ref.spec.name}.init"
    try:
        if fill.kind == "function":
            upload_chunks(device, ref, flat_chunks(_computed(ref.spec, fill, key)))
        else:
            with open_array(fill.path, fill.name, ref.spec.shape, key) as array:
                upload_chunks(device, ref, flat_chunks(array))
    except ValueError as error:
        raise ConfigError(f"{key}: the data from {fill.path} cannot be used: {error}.") from None


def _computed(spec: TensorSpec, fill: Fill, key: str) -> np.ndarray:
    assert fill.path and fill.name
    rng = np.random.default_rng(random_key(fill.seed, spec.name))
    arguments = dict(fill.arguments) | {"shape": spec.shape, "dtype": spec.dtype.numpy, "rng": rng}
    result = call_function(fill.path, fill.name, {name: partial(arguments.get, name) for name in arguments}, key)
    array = np.asarray(result)
    if result is None or (array.ndim and array.shape != spec.shape):
        returned = "nothing" if result is None else f"an array of shape {list(array.shape)}"
        raise ConfigError(
            f"{key}: {fill.path.name}:{fill.name} returned {returned}. Return an array of the tensor's shape, "
            f"{list(spec.shape)}, or one number."
        )
    return np.broadcast_to(array, spec.shape)
