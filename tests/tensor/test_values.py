"""What the values are. tests/tensor_ops/test_fill.py holds the kernels to the same bits."""

import math

import numpy as np
import pytest

from pipeline.errors import ConfigError
from pipeline.tensor.convert import widen
from pipeline.tensor.fill import Fill
from pipeline.tensor.philox import philox
from pipeline.tensor.recipe import check_fill, make_recipe
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor.values import values


def drawn(dtype, extent, kind, name="x", batch=1, **options):
    spec = TensorSpec.create(name, dtype, extent, batch=batch)
    flat = values(make_recipe(spec, Fill(kind, **options)), spec.dtype, 0, spec.size)
    return widen(flat, spec.dtype).reshape(spec.shape)


@pytest.mark.parametrize(
    ("key", "counter", "stream", "expected"),
    [  # the known answers that Random123 publishes
        (0, 0, 0, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (2**64 - 1, 2**64 - 1, 2**64 - 1, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (0x299F31D0A4093822, 0x85A308D3243F6A88, 0x0370734413198A2E, "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_the_generator_is_philox_4x32_10(key, counter, stream, expected):
    assert " ".join(f"{word:08x}" for word in philox(key, np.array([counter], np.uint64), stream)[0]) == expected


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_normal_values_have_the_moments_and_tails_of_a_normal(dtype):
    count = 2**21
    z = (drawn(dtype, count, "normal", mean=1, stddev=2) - 1) / 2
    square = z * z
    moments = ((z, 0, 1), (square, 1, 2), (square * z, 0, 15), (square * square, 3, 96), (z[1:] * z[:-1], 0, 1))
    for sample, mean, variance in (*moments, (square[0::2] * square[1::2], 1, 16)):
        assert abs(sample.mean() - mean) < 4.5 * math.sqrt(variance / count)
    for edge in (0.1, 0.5, 1, 2, 3, 4):
        expected = count * math.erfc(edge / math.sqrt(2)) / 2
        assert abs((z > edge).sum() - expected) < 4.5 * math.sqrt(expected)
        assert abs((z < -edge).sum() - expected) < 4.5 * math.sqrt(expected)


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64"])
def test_uniform_values_spread_evenly_between_their_bounds(dtype):
    x = drawn(dtype, 80000, "uniform", min=-1, max=3)
    assert x.min() >= -1 and x.max() <= 3
    assert np.abs(np.histogram(x, 8, (-1, 3))[0] - 10000).max() < 450


@pytest.mark.parametrize("kind", ["uniform", "normal"])
def test_doubles_use_more_bits_than_a_float_holds(kind):
    x = drawn("f64", 1000, kind)
    assert (x != x.astype(np.float32)).all()


@pytest.mark.parametrize("kind", ["integers", "uniform"])
def test_integers_cover_the_default_range_of_their_type(kind):
    ranges = {"b1": (0, 1), "s2": (-1, 1), "u2": (0, 2), "s4": (-2, 2), "u4": (0, 2), "s8": (-3, 3), "u8": (0, 4)}
    for dtype, (low, high) in ranges.items():
        assert set(drawn(dtype, 500, kind)) == set(range(low, high + 1))


def test_a_range_of_integers_is_narrowed_to_the_type_and_may_be_all_of_it():
    assert set(drawn("u2", 500, "integers", min=-9, max=9)) == {0, 1, 2, 3}
    wide = drawn("u64", 500, "integers", min=0, max=2**64 - 1)
    assert wide.min() < 2**60 and wide.max() > 2**64 - 2**60


def test_density_zeroes_a_share_of_whole_elements_and_leaves_the_rest():
    full, thin = drawn("cf32", 40000, "normal"), drawn("cf32", 40000, "normal", density=0.25)
    assert abs((thin != 0).mean() - 0.25) < 0.01
    assert (thin[thin != 0] == full[thin != 0]).all()


def test_scale_rounds_to_multiples_of_a_power_of_two():
    assert set(drawn("f32", 500, "uniform", scale=1)) == {-1, -0.5, 0, 0.5, 1}


@pytest.mark.parametrize("kind", ["uniform", "normal", "integers"])
def test_names_seeds_and_complex_parts_are_independent(kind):
    a = drawn("cf32", 20000, kind, "A")
    others = a.imag, drawn("cf32", 20000, kind, "B").real, drawn("cf32", 20000, kind, "A", seed=1).real
    assert np.abs(np.corrcoef([a.real, *others])[0, 1:]).max() < 0.03


def test_a_tensor_is_the_first_of_its_batched_self():
    assert (drawn("bf16", (3, 5), "normal", batch=4)[0] == drawn("bf16", (3, 5), "normal")).all()


def test_the_plain_kinds_are_what_their_names_say():
    assert (drawn("cf32", (5, 3), "identity", batch=2) == np.eye(5, 3)).all()
    assert (drawn("s4", (3, 5), "identity") == np.eye(3, 5)).all()
    assert drawn("f32", (2, 2), "sequential", start=1, delta=0.5).tolist() == [[1, 1.5], [2, 2.5]]
    assert drawn("s2", 6, "sequential").tolist() == [0, 1, -2, -1, 0, 1]
    assert drawn("s4", 2, "constant", value=-3).tolist() == [-3, -3]
    assert drawn("s64", 1, "constant", value=2**62 + 1).tolist() == [2**62 + 1]
    assert np.isnan(drawn("e4m3", 2, "constant", value=math.nan)).all()


@pytest.mark.parametrize(("element_bits", "valid"), [(16, {4, 8, 9, 12, 13, 14}), (32, {4, 14})])
def test_sparse_metadata_holds_every_valid_pattern_and_no_other(element_bits, valid):
    words = drawn("u16", 500, "sparse_meta", element_bits=element_bits)
    assert all(set(words >> shift & 15) == valid for shift in (0, 4, 8, 12))


@pytest.mark.parametrize(
    ("dtype", "fill", "message"),
    [
        ("f32", Fill("uniform", min=2), r"min \(2\) is more than max \(1\)"),
        ("f32", Fill("uniform", max=math.inf), "max: inf is not a finite number"),
        ("f32", Fill("normal", stddev=-1), "stddev: -1 is negative"),
        ("f32", Fill("normal", density=1.5), "density: 1.5 is not a share"),
        ("u8", Fill("integers", min=-5, max=-1), "no whole number from -5 to -1 fits u8"),
        ("f16", Fill("sparse_meta"), "Use dtype u16"),
    ],
)
def test_a_senseless_fill_is_refused_by_name_and_cause(dtype, fill, message):
    with pytest.raises(ConfigError, match=rf"tensors\.A\.init.*{message}"):
        check_fill(TensorSpec.create("A", dtype, 4), fill)


def test_a_file_of_the_wrong_shape_is_refused_before_any_device_is_used(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(5))
    with pytest.raises(ConfigError, match=r"tensors\.A\.init: .* shape \[5\], and the tensor's shape is \[4\]"):
        check_fill(TensorSpec.create("A", "f32", 4), Fill("file", path=tmp_path / "a.npy"))
