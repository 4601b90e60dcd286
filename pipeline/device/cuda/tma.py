"""TMA tensor maps, as the driver encodes them."""

import ctypes

from cuda.bindings import driver as cu

from pipeline.device.parameters import TENSOR_MAP_BYTES
from pipeline.device.protocol import DeviceFacts, TensorMapSpec
from pipeline.device.tensor_maps import check_tensor_map, moved_type
from pipeline.errors import InvalidProblem

_TYPE_NAMES = {"u": "UINT", "s": "INT", "f": "FLOAT", "bf": "BFLOAT"}


def encode_tensor_map(spec: TensorMapSpec, facts: DeviceFacts) -> bytes:
    check_tensor_map(spec, facts)
    dtype = moved_type(spec)
    letters = dtype.rstrip("0123456789")
    swizzle = f"{spec.swizzle}B" if spec.swizzle else "NONE"
    promotion = f"L2_{spec.l2_promotion}B" if spec.l2_promotion else "NONE"
    fill = "NAN_REQUEST_ZERO_FMA" if spec.nan_fill else "NONE"
    box = [*map(list, spec.corners), *spec.box] if spec.corners else [[cu.cuuint32_t(size) for size in spec.box]]
    status, tensor_map = (cu.cuTensorMapEncodeIm2col if spec.corners else cu.cuTensorMapEncodeTiled)(
        getattr(cu.CUtensorMapDataType, "CU_TENSOR_MAP_DATA_TYPE_" + dtype.replace(letters, _TYPE_NAMES[letters])),
        len(spec.extent),
        spec.pointer,
        [cu.cuuint64_t(size) for size in spec.extent],
        # The driver wants an array even at rank 1.
        [cu.cuuint64_t(stride) for stride in spec.stride_bytes or (0,)],
        *box,
        [cu.cuuint32_t(step) for step in spec.steps or [1] * len(spec.extent)],
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        getattr(cu.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
        getattr(cu.CUtensorMapFloatOOBfill, f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{fill}"),
    )
    if status:
        raise InvalidProblem(
            f"tensor map: the driver refuses extent {spec.extent}, "
            f"strides {spec.stride_bytes} and box {spec.box} ({status.name})"
        )
    return ctypes.string_at(tensor_map.getPtr(), TENSOR_MAP_BYTES)
