"""The CUDA headers against their Python twins, and against CUTLASS's values."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.compiler.program import Build
from pipeline.device.arguments import run
from pipeline.device.launch import Launch, Pointer, Ref, Scalar
from pipeline.tensor.convert import convert, widen
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.packing import pack
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.transfer import download, upload

PROBES = Path(__file__).parent / "probes"
REAL_TYPES = [dtype for dtype in DTYPES.values() if dtype.kind != "complex"]
WRITTEN_TYPES = ["b1", "s2", "u2", "u4", "bf16", "s4"]


@pytest.fixture
def probe(device, new_tensor):
    """Runs a kernel of probes/ on numbers, TensorRefs and arrays. Returns the arrays as it left them."""

    def launch(entry, *values, threads=64):
        arrays, refs, args = {}, {}, []
        for name, value in zip("abcdefg", values, strict=False):
            if isinstance(value, np.ndarray):
                arrays[name] = new_tensor(name, value.dtype.name, value.shape)
                upload(device, arrays[name], value)
                args.append(Pointer(name))
            elif isinstance(value, TensorRef):
                refs[name] = value
                args.append(Ref(name))
            else:
                args.append(Scalar(value))
        run(
            device, Launch(Build(PROBES / f"{entry}.cu", entry), (1, 1, 1), (threads, 1, 1), tuple(args)), arrays | refs
        )
        return [download(device, ref) for ref in arrays.values()]

    return launch


def converted(probe, inputs, dtype):
    source = ["float32", "float64", "int64", "uint64"].index(inputs.dtype.name)
    bits = inputs.view(f"u{inputs.itemsize}").astype(np.uint64)
    return probe("convert_all", bits, source, REAL_TYPES.index(dtype), bits.size, bits, np.zeros(bits.size))[1:]


def written(device, probe, new_tensor, spec, values):
    ref = new_tensor(spec)
    device.memset(ref.pointer, 0, spec.nbytes)
    values, packed = np.array(values, np.int32), np.frombuffer(ref.pack(), np.uint8)
    rank, position = len(spec.extent), WRITTEN_TYPES.index(spec.dtype.name)
    *_, read_back = probe("write_all", packed, rank, position, spec.size, values, 0 * values)
    assert (read_back == values).all()
    return device.download(ref.pointer, spec.nbytes).tobytes()


def awkward_numbers():
    rng = np.random.default_rng(0)
    every_bf16 = np.arange(2**16, dtype=np.uint32) << 16
    ties = rng.integers(0, 2**20, 20000, np.uint32) << 12
    singles = np.concatenate([every_bf16, ties, ties + 1, every_bf16[::7] + 0x8000]).view(np.float32)
    with np.errstate(invalid="ignore"):
        doubles = singles[::3].astype(np.float64)
    doubles = np.concatenate([doubles, np.nextafter(doubles, 0), np.nextafter(doubles, np.inf), [1e300, -1e-300]])
    integers = rng.integers(0, 2**13, 20000, np.uint64) << rng.integers(0, 56, 20000, np.uint64)
    integers += rng.integers(-1, 2, 20000).astype(np.uint64)
    return singles, doubles, integers, -integers.view(np.int64)


def test_conversions_give_the_bits_that_python_gives(probe):
    for inputs in awkward_numbers():
        for dtype in REAL_TYPES:
            expected = convert(inputs, dtype)
            encodings, values = converted(probe, inputs, dtype)
            np.testing.assert_array_equal(values, widen(expected, dtype).astype(np.float64), err_msg=dtype.name)
            has_fixed_bits = ~np.isnan(values) | (dtype.precision < 24)
            bits = expected.view(f"u{expected.itemsize}") & 2**dtype.bits - 1
            assert (encodings == bits)[has_fixed_bits].all(), (inputs.dtype, dtype)


def test_conversions_give_the_bits_that_cutlass_gives(probe, shared):
    cases = json.loads((shared / "cutlass" / "rounding.json").read_text())
    inputs = np.array([int(case["f32"], 16) for case in cases], np.uint32).view(np.float32)
    for name in ("f16", "bf16", "tf32", "e4m3", "e5m2"):
        assert converted(probe, inputs, DTYPES[name])[0].tolist() == [int(case[name], 16) for case in cases]


def test_offsets_are_those_of_cutlass(probe, shared):
    for case in json.loads((shared / "cutlass" / "layouts.json").read_text()):
        ref = TensorRef(0, TensorSpec.create("x", "f32", case["extent"], case["layout"], case["stride"]))
        packed, coords = np.frombuffer(ref.pack(), np.uint8), np.array(case["coords"])
        *_, offsets = probe("offsets_of", packed, len(case["extent"]), coords, len(coords), 0 * coords[:, 0])
        assert offsets.tolist() == case["offsets"], case


def test_sub_byte_elements_pack_as_in_cutlass(device, probe, new_tensor, shared):
    for case in json.loads((shared / "cutlass" / "subbyte.json").read_text()):
        spec = TensorSpec.create("x", case["dtype"], case["extent"], case["layout"], case["stride"])
        assert written(device, probe, new_tensor, spec, case["values"]).hex() == case["bytes"], case


@given(data=st.data())
def test_elements_land_on_the_bits_that_python_gives(device, probe, new_tensor, specs, data):
    spec = data.draw(st.sampled_from(WRITTEN_TYPES).flatmap(specs))
    if len(spec.extent) != 2:
        spec = replace(spec, dtype=DTYPES["s4"])
    values = convert(np.random.default_rng(0).integers(-3, 6, spec.shape), spec.dtype)
    assert written(device, probe, new_tensor, spec, widen(values, spec.dtype)) == pack(values, spec).tobytes()


def test_views_move_convert_and_know_their_alignment(probe, new_tensor):
    x = new_tensor("x", "f32", (4, 6), stride=8)
    (failed_lines,) = probe("check_views", x, np.zeros(32, np.int32), threads=1)
    assert failed_lines[0] == -1
    assert x.is_aligned(8) and not x.is_aligned(16) and not x.add_coord_offset((0, 2)).is_aligned(4)
