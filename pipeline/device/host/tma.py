"""TMA tensor maps, as TensorMap in kernels/host/instructions/tensor_map.h lays them out."""

import struct
from collections.abc import Iterable

from pipeline.device.protocol import DeviceFacts, TensorMapSpec
from pipeline.device.tensor_maps import check_tensor_map, moved_type

_LAYOUT = struct.Struct("<Q4Q5I5H3h3h5B7B26x8s")
_ELEMENTS = {"u8": 0, "u16": 1, "u32": 2, "s32": 3, "u64": 4, "s64": 5, "f16": 6, "f32": 7, "f64": 9, "bf16": 10}
_SWIZZLES = (0, 32, 64, 128)


def encode_tensor_map(spec: TensorMapSpec, facts: DeviceFacts) -> bytes:
    check_tensor_map(spec, facts)
    lower, upper = spec.corners or ((), ())
    return _LAYOUT.pack(
        spec.pointer,
        *_padded(spec.stride_bytes, 4),
        *_padded((size - 1 for size in spec.extent), 5),
        *_padded((size - 1 for size in spec.box), 5),
        *_padded(lower, 3),
        *_padded(upper, 3),
        *_padded(spec.steps, 5, 1),
        *(len(spec.extent) - 1, _ELEMENTS[moved_type(spec)], 0, _SWIZZLES.index(spec.swizzle), 0),
        *(spec.nan_fill, bool(spec.corners), b"TNSORMAP"),
    )


def _padded(values: Iterable[int], count: int, filler: int = 0) -> list[int]:
    return [*values, *[filler] * count][:count]
