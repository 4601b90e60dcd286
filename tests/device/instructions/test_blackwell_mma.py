"""The forms of mma and ldmatrix that only sm_120 has. With no such GPU to record, the ISA is the oracle."""

import ml_dtypes
import numpy as np
import pytest

from pipeline.device.host.device import HostDevice, host_facts

from .operands import below, choose, noise
from .probe import Family, on_registers, registers, vector

FORMATS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "ue4m3": ml_dtypes.float8_e4m3fn,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
}
VALUES = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.5, -1, -3, -6]  # every format holds them, and f32 their sums


@pytest.fixture
def run(tmp_path):
    return lambda probe: Family([probe], HostDevice(host_facts("sm_120")), tmp_path).run(probe)


def codes(values, name):
    return values.astype(FORMATS[name]).view(np.uint8)


def fragment(name, lines, kind, is_packed):
    """A register holds 8 lines of 16 bytes, and the registers go downwards first."""
    data = codes(lines, kind)
    data = data[:, ::2] | data[:, 1::2] << 4 if is_packed else data << 2 * (kind == "e2m1")
    tiles = data.reshape(-1, 8, data.shape[1] // 16, 16).transpose(2, 0, 1, 3)
    return {f"{name}{at}": tile.copy().view(np.uint32) for at, tile in enumerate(tiles.reshape(-1, 128))}


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("kind", "a_type", "b_type", "scale_type", "scales", "byte"),
    [
        ("f8f6f4", "e2m1", "e3m2", None, 0, 0),
        ("f8f6f4", "e2m3", "e5m2", None, 0, 0),
        ("mxf8f6f4", "e4m3", "e2m1", "ue8m0", 1, 3),
        ("mxf4", "e2m1", "e2m1", "ue8m0", 2, 2),
        ("mxf4nvf4", "e2m1", "e2m1", "ue4m3", 4, 0),
    ],
)
def test_narrow_floats_with_block_scales_give_the_product(
    run, is_sparse, kind, a_type, b_type, scale_type, scales, byte
):
    is_packed = kind.startswith("mxf4")
    kept = 64 if is_packed else 32
    k = kept * (1 + is_sparse)
    a, b = choose("a", 16 * kept, VALUES).reshape(16, kept), choose("b", 8 * k, VALUES).reshape(8, k)
    inputs = fragment("a", a, a_type, is_packed) | fragment("b", b, b_type, is_packed)
    listed = f"{vector('d', 4)}, {vector('a', 4)}, {vector('b', len(inputs) - 4)}, {{c, c, c, c}}"
    inputs["c"] = np.full(32, 5, np.float32)
    if is_sparse:  # of each four bytes, the second and fourth
        inputs["e"], listed = np.full(32, 0xDDDDDDDD, np.uint32), f"{listed}, e, 0"
        units = a.reshape(16, 32, 1, -1)
        a = np.concatenate([0 * units, units], axis=2).reshape(16, k)
    form = f"f32.{a_type}.{b_type}.f32"
    if scales:  # A's come from the upper pair of each four lanes, and B's from the second lane
        a_scales, b_scales = (2.0 ** (below(name, 128, 3) - 1).reshape(8, 4, 4) for name in ("sa", "sb"))
        inputs |= registers("sa", codes(a_scales, scale_type), 1) | registers("sb", codes(b_scales, scale_type), 1)
        a = a * np.vstack([a_scales[:, 2], a_scales[:, 3]])[:, byte : byte + scales].repeat(k // scales, axis=1)
        b = b * b_scales[:, 1, byte : byte + scales].repeat(k // scales, axis=1)
        form = f"block_scale.scale_vec::{scales}X.{form}.{scale_type}"
        listed += f", sa0, {{{byte}, 1}}, sb0, {{{byte}, 1}}"
    opcode = f"mma{'.sp::ordered_metadata' * is_sparse}.sync.aligned.m16n8k{k}.row.col.kind::{kind}.{form}"
    sums = run(on_registers(opcode, f"{opcode} {listed};", inputs, {f"d{i}": "f32" for i in range(4)}, 32))
    np.testing.assert_array_equal(
        sums.view(np.float32).reshape(2, 2, 8, 4).transpose(0, 2, 3, 1).reshape(16, 8), a @ b.T + 5
    )


def moved(run, opcode, count):
    """The registers by lane and byte, and the lines of shared memory before and after."""
    lines, words = noise("lines", 512).reshape(1, -1), registers("d", noise("words", 128 * count), count)
    listed = [vector("d", count), "[t]"][:: -1 if opcode.startswith("st") else 1]
    code = f"mad.lo.u32 t, tid, 16, smem; {opcode} {', '.join(listed)};"
    results = run(on_registers(opcode, code, words, dict.fromkeys(words, "b32"), 32, shared=lines, shows_shared=True))
    return results[:-512].reshape(count, 32, 4), results[-512:].reshape(32, 16)


@pytest.mark.parametrize(("source", "bits"), [("b4x16_p64", 4), ("b6x16_p32", 6)])
def test_ldmatrix_spreads_packed_elements_into_bytes(run, source, bits):
    held, lines = moved(run, f"ldmatrix.sync.aligned.m8n16.x4.shared.b8x16.{source}", 4)
    packed = np.unpackbits(lines, axis=1, bitorder="little")[:, : 16 * bits].reshape(32, 16, bits)
    np.testing.assert_array_equal(held.reshape(32, 16), packed @ 2 ** np.arange(bits))


def test_ldmatrix_and_stmatrix_transpose_bytes(run):
    held, lines = moved(run, "ldmatrix.sync.aligned.m16n16.x2.trans.shared.b8", 4)
    np.testing.assert_array_equal(held.reshape(2, 16, 16), lines.reshape(2, 16, 16).swapaxes(1, 2))
    held, lines = moved(run, "stmatrix.sync.aligned.m16n8.x1.trans.shared.b8", 1)
    sums = held.reshape(8, 4, 2, 2).transpose(2, 0, 1, 3).reshape(16, 8)  # laid out as those of mma are
    np.testing.assert_array_equal(lines[:8], sums.T)
