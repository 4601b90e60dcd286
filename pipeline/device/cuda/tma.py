"""TMA tensor maps."""

import ctypes

from cuda.bindings import driver as cu

from pipeline.device.parameters import TENSOR_MAP_BYTES
from pipeline.device.protocol import TensorMapSpec
from pipeline.errors import InvalidProblem
from pipeline.tensor.dtypes import DTYPES

_ALIGNMENT = 16
_LARGEST_BOX = 256

# Other types move as unsigned integers of their size.
_ARITHMETIC_TYPES = {
    "f16": "FLOAT16",
    "bf16": "BFLOAT16",
    "f32": "FLOAT32",
    "tf32": "FLOAT32",
    "f64": "FLOAT64",
    "s32": "INT32",
    "s64": "INT64",
}


def encode_tensor_map(spec: TensorMapSpec) -> bytes:
    if rule := _broken_rule(spec):
        raise InvalidProblem(f"tensor map: {rule}")
    data_type = _ARITHMETIC_TYPES.get(spec.dtype, f"UINT{DTYPES[spec.dtype].bits}")
    swizzle = f"{spec.swizzle}B" if spec.swizzle else "NONE"
    promotion = f"L2_{spec.l2_promotion}B" if spec.l2_promotion else "NONE"
    status, tensor_map = cu.cuTensorMapEncodeTiled(
        getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{data_type}"),
        len(spec.extent),
        spec.pointer,
        [cu.cuuint64_t(size) for size in spec.extent],
        # The driver wants an array even at rank 1.
        [cu.cuuint64_t(stride) for stride in spec.stride_bytes or (0,)],
        [cu.cuuint32_t(size) for size in spec.box],
        [cu.cuuint32_t(1)] * len(spec.extent),
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        getattr(cu.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
        cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status:
        raise InvalidProblem(
            f"tensor map: the driver refuses extent {spec.extent}, "
            f"strides {spec.stride_bytes} and box {spec.box} ({status.name})"
        )
    return ctypes.string_at(tensor_map.getPtr(), TENSOR_MAP_BYTES)


def _broken_rule(spec: TensorMapSpec) -> str | None:
    """The driver says only "invalid value"."""
    bits = DTYPES[spec.dtype].bits
    row_bytes = spec.box[0] * bits // 8
    if bits not in (8, 16, 32, 64):
        return f"TMA cannot move {spec.dtype} elements"
    if len(spec.box) != len(spec.extent) or len(spec.extent) > 5:
        return f"box {spec.box} needs one size for each axis of {spec.extent}, and TMA takes at most 5"
    if spec.pointer % _ALIGNMENT or any(stride % _ALIGNMENT for stride in spec.stride_bytes):
        return f"the address and the strides {spec.stride_bytes} must be multiples of {_ALIGNMENT} bytes"
    if not all(0 < size <= _LARGEST_BOX for size in spec.box):
        return f"each size of box {spec.box} must be from 1 to {_LARGEST_BOX}"
    if row_bytes % _ALIGNMENT or (spec.swizzle and row_bytes > spec.swizzle):
        return (
            f"the box's fastest axis spans {row_bytes} bytes; it must be a multiple of {_ALIGNMENT}, within the swizzle"
        )
    return None
