"""The cards that GEMM tests plan for, and the overrides of their cases."""

from pipeline.device.protocol import DeviceFacts

H100 = DeviceFacts("cuda", 0, "H100", "sm_90a", (9, 0), 132, 232448, 233472, 50 << 20, 80 << 30, 1.98e9, 3.35e12)
A100 = DeviceFacts("cuda", 0, "A100", "sm_80", (8, 0), 108, 166912, 167936, 40 << 20, 40 << 30, 1.41e9, 1.55e12)
LAYOUTS = {"r": "row_major", "c": "column_major"}
SPARSE = "kernel=gemm_sparse"


def words(shape, layouts="rcr", extra="", **tunables):
    """The overrides of one case."""
    return [
        *([] if SPARSE in extra else ["kernel=gemm_hopper"]),
        *(f"problem.{side}={size}" for side, size in zip("mnk", shape, strict=True)),
        *(f"tensors.{name}.layout={LAYOUTS[letter]}" for name, letter in zip("ABC", layouts, strict=True)),
        *(f"kernel.params.{name}={value}" for name, value in tunables.items()),
        *extra.split(),
    ]


def tile(m, n, **tunables):
    return {"tile_m": m, "tile_n": n, "swap": False, "schedule": "persistent"} | tunables
