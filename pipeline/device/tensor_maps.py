"""What makes a TMA tensor map valid, on any device. The driver says only "invalid value"."""

from pipeline.device.protocol import DeviceFacts, TensorMapSpec
from pipeline.errors import InvalidProblem, NotSupported
from pipeline.tensor.dtypes import DTYPES

_ALIGNMENT = 16
_LARGEST_BOX, _MOST_PIXELS, _LARGEST_STEP = 256, 1024, 8
_CORNER_BITS = {3: 16, 4: 8, 5: 5}  # by rank
_TYPE_NAMES = {"u": "UINT", "s": "INT", "f": "FLOAT", "bf": "BFLOAT"}
_ARITHMETIC_TYPES = {"tf32": "f32"} | {name: name for name in ("f16", "bf16", "f32", "f64", "s32", "s64")}


def moved_type(spec: TensorMapSpec) -> str:
    """TMA knows few types. The others move as unsigned integers of their size."""
    return _ARITHMETIC_TYPES.get(spec.dtype, f"u{DTYPES[spec.dtype].bits}")


def driver_names(spec: TensorMapSpec) -> tuple[str, str, str, str]:
    """Of its type, swizzle, L2 promotion and fill."""
    dtype = moved_type(spec)
    letters = dtype.rstrip("0123456789")
    return (
        f"CU_TENSOR_MAP_DATA_TYPE_{dtype.replace(letters, _TYPE_NAMES[letters])}",
        f"CU_TENSOR_MAP_SWIZZLE_{f'{spec.swizzle}B' if spec.swizzle else 'NONE'}",
        f"CU_TENSOR_MAP_L2_PROMOTION_{f'L2_{spec.l2_promotion}B' if spec.l2_promotion else 'NONE'}",
        f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{'NAN_REQUEST_ZERO_FMA' if spec.nan_fill else 'NONE'}",
    )


def check_tensor_map(spec: TensorMapSpec, facts: DeviceFacts) -> None:
    if not facts.has_tma:
        raise NotSupported("tensor maps need compute capability 9.0 or later")
    if rule := _broken_rule(spec) or (_broken_image_rule if spec.corners else _broken_tile_rule)(spec):
        raise InvalidProblem(f"tensor map: {rule}")


def _broken_rule(spec: TensorMapSpec) -> str | None:
    bits = DTYPES[spec.dtype].bits
    row_bytes = spec.box[0] * bits // 8
    if bits not in (8, 16, 32, 64):
        return f"TMA cannot move {spec.dtype} elements"
    if spec.pointer % _ALIGNMENT or any(stride % _ALIGNMENT for stride in spec.stride_bytes):
        return f"the address and the strides {spec.stride_bytes} must be multiples of {_ALIGNMENT} bytes"
    if not all(0 < size <= 2**32 for size in spec.extent) or not all(0 <= step < 2**40 for step in spec.stride_bytes):
        return f"extent {spec.extent} must be from 1 to 2^32, and the strides {spec.stride_bytes} under 2^40 bytes"
    if not all(0 < step <= _LARGEST_STEP for step in spec.steps):
        return f"each of the steps {spec.steps} must be from 1 to {_LARGEST_STEP}"
    if spec.nan_fill and "f" not in moved_type(spec):
        return f"TMA has no NaN to fill {spec.dtype} elements with"
    if row_bytes % _ALIGNMENT or (spec.swizzle and row_bytes > spec.swizzle):
        return (
            f"the box's fastest axis spans {row_bytes} bytes; it must be a multiple of {_ALIGNMENT}, within the swizzle"
        )
    return None


def _broken_tile_rule(spec: TensorMapSpec) -> str | None:
    if len(spec.box) != len(spec.extent) or len(spec.extent) > 5:
        return f"box {spec.box} needs one size for each axis of {spec.extent}, and TMA takes at most 5"
    if not all(0 < size <= _LARGEST_BOX for size in spec.box):
        return f"each size of box {spec.box} must be from 1 to {_LARGEST_BOX}"
    return None


def _broken_image_rule(spec: TensorMapSpec) -> str | None:
    lower, upper = spec.corners or ((), ())
    rank = len(spec.extent)
    if rank not in _CORNER_BITS or not len(lower) == len(upper) == rank - 2:
        return f"im2col takes 3 to 5 axes, and corners for all but the first and last of {spec.extent}"
    reach = 2 ** (_CORNER_BITS[rank] - 1)
    if not all(-reach <= offset < reach for offset in (*lower, *upper)):
        return f"with {rank} axes, corners {spec.corners} must be from {-reach} to {reach - 1}"
    if any(size + high <= low for size, low, high in zip(spec.extent[1:], lower, upper, strict=False)):
        return f"corners {spec.corners} leave no pixel of {spec.extent}"
    if len(spec.box) != 2 or not (0 < spec.box[0] <= _LARGEST_BOX and 0 < spec.box[1] <= _MOST_PIXELS):
        return f"box {spec.box} must be 1 to {_LARGEST_BOX} channels by 1 to {_MOST_PIXELS} pixels"
    return None
