"""TMA tensor maps, as the driver encodes them."""

import ctypes

from cuda.bindings import driver as cu

from pipeline.device.parameters import TENSOR_MAP_BYTES
from pipeline.device.protocol import DeviceFacts, TensorMapSpec
from pipeline.device.tensor_maps import check_tensor_map, driver_names
from pipeline.errors import InvalidProblem


def encode_tensor_map(spec: TensorMapSpec, facts: DeviceFacts) -> bytes:
    check_tensor_map(spec, facts)
    dtype, swizzle, promotion, fill = driver_names(spec)
    box = [*map(list, spec.corners), *spec.box] if spec.corners else [[cu.cuuint32_t(size) for size in spec.box]]
    status, tensor_map = (cu.cuTensorMapEncodeIm2col if spec.corners else cu.cuTensorMapEncodeTiled)(
        getattr(cu.CUtensorMapDataType, dtype),
        len(spec.extent),
        spec.pointer,
        [cu.cuuint64_t(size) for size in spec.extent],
        # The driver wants an array even at rank 1.
        [cu.cuuint64_t(stride) for stride in spec.stride_bytes or (0,)],
        *box,
        [cu.cuuint32_t(step) for step in spec.steps or [1] * len(spec.extent)],
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cu.CUtensorMapSwizzle, swizzle),
        getattr(cu.CUtensorMapL2promotion, promotion),
        getattr(cu.CUtensorMapFloatOOBfill, fill),
    )
    if status:
        raise InvalidProblem(
            f"tensor map: the driver refuses extent {spec.extent}, "
            f"strides {spec.stride_bytes} and box {spec.box} ({status.name})"
        )
    return ctypes.string_at(tensor_map.getPtr(), TENSOR_MAP_BYTES)
