import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.tensor.convert import convert, widen
from pipeline.tensor.dtypes import DTYPES
from pipeline.tensor.fill import Fill
from pipeline.tensor.recipe import make_recipe
from pipeline.tensor.values import values
from pipeline.tensor_ops.compare import Mismatch, checksum, compare
from pipeline.tensor_ops.fill import fill
from pipeline.tensor_ops.guards import poison, trespass
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.tensor_ops.transfer import download, upload

HOST_PAIRS = [("f32", "f32"), ("bf16", "f64"), ("s4", "s4"), ("s64", "s64"), ("s8", "s64"), ("cf32", "cf64")]
HOST_PAIRS += [("bool", "s64"), ("e2m1", "f64"), ("e8m0", "e8m0")]
ALL_PAIRS = {(name, name) for name in DTYPES} | {("b1", "s64"), ("e4m3", "f64"), ("u32", "f64"), *HOST_PAIRS}
NAN, INF = np.nan, np.inf


@pytest.fixture
def holding(device, new_tensor):
    def tensor(dtype, values, *layout):
        ref = new_tensor("x", dtype, np.shape(values), *layout)
        upload(device, ref, values)
        return ref

    return tensor


@pytest.mark.parametrize(
    ("device_kind", "pair"),
    [("host", pair) for pair in HOST_PAIRS]
    + [pytest.param("cuda", pair, marks=pytest.mark.gpu) for pair in sorted(ALL_PAIRS)],
    scope="session",
    ids=str,
)
@settings(max_examples=40)
@given(data=st.data(), share=st.sampled_from([0, 0.02, 1]))
def test_the_findings_are_those_of_numpy_in_any_layouts(device, new_tensor, specs, pair, data, share):
    spec = data.draw(specs(pair[0]))
    computed, expected = new_tensor(spec), new_tensor(data.draw(specs(pair[1], like=spec)))
    whole = tuple((0, length) for length in spec.shape)
    region = data.draw(st.sampled_from([None, tuple((stop // 3, stop - stop // 4) for _, stop in whole)]))
    rng = np.random.default_rng(0)
    least = 1 if spec.dtype.lowest > 0 else -7
    right, other = (widen(convert(rng.integers(least, 8, spec.shape), spec.dtype), spec.dtype) for _ in range(2))
    ours = np.where(rng.random(spec.shape) < share, other, right)
    for ref, held in ((computed, ours), (expected, right)):
        poison(device, ref)
        upload(device, ref, held)

    found = compare(device, computed, expected, Tolerance(), region, poisoned=0)

    inside = np.zeros(spec.shape, bool)
    inside[tuple(slice(*limits) for limits in region or whole)] = True
    error = np.abs(ours.real.astype(float) - right.real) * inside
    wrong = np.argwhere(error)
    assert (found.count, found.mismatches, found.max_abs_error) == (inside.sum(), len(wrong), error.max())
    assert found.max_rel_error == pytest.approx((error / np.where(right, np.abs(right), INF)).max(), rel=1e-6)
    assert found.first == [Mismatch(at, right[at], ours[at]) for at in map(tuple, wrong[:10])]
    if len(wrong):
        assert found.bounds == tuple(zip(wrong.min(axis=0), wrong.max(axis=0), strict=True))
        assert np.sum(found.error_map) == len(wrong)


@pytest.mark.parametrize(
    ("pair", "computed", "expected", "tolerance", "passes"),
    [
        (("f32", "f32"), 1.5, 1, Tolerance(atol=0.25, rtol=0.25), True),
        (("f32", "f32"), 1.5 + 2**-23, 1, Tolerance(atol=0.25, rtol=0.25), False),
        (("f32", "f32"), 1, 2, Tolerance(rtol=0.5), True),
        (("f32", "f32"), 2, 1, Tolerance(rtol=0.5), False),
        (("f32", "f32"), -0.0, 0, Tolerance(), True),
        (("f32", "f32"), NAN, NAN, Tolerance(), True),
        (("f32", "f32"), NAN, 1, Tolerance(atol=INF), False),
        (("f32", "f32"), 1, NAN, Tolerance(atol=INF), False),
        (("f32", "f32"), INF, INF, Tolerance(), True),
        (("f32", "f32"), 1, INF, Tolerance(rtol=1), False),
        (("f32", "f32"), -INF, INF, Tolerance(rtol=1), False),
        (("bf16", "f64"), 256, 257 - 1e-9, Tolerance(), True),
        (("bf16", "f64"), 256, 257 + 1e-9, Tolerance(), False),
        (("bf16", "f64"), 256, 257.1, Tolerance(atol=0.2), True),
        (("bf16", "f64"), 256, 257.3, Tolerance(atol=0.2), False),
        (("bf16", "f64"), INF, 1e39, Tolerance(), True),
        (("bf16", "f64"), 1, INF, Tolerance(rtol=1), False),
        (("s64", "s64"), 2**62 + 1, 2**62, Tolerance(), False),
        (("s64", "s64"), -(2**63), 2**63 - 1, Tolerance(atol=1), False),
        (("s8", "s64"), 127, 1000, Tolerance(), True),
        (("s8", "s64"), -24, 1000, Tolerance(), False),
        (("s8", "s64"), 2, 1, Tolerance(atol=0.9), False),
        (("s4", "s4"), -1, 1, Tolerance(atol=2), True),
        (("cf32", "cf64"), 100 + 2j, 100 + 1j, Tolerance(rtol=0.1), False),
    ],
)
def test_an_element_passes_by_the_rule_of_the_tolerance(device, holding, pair, computed, expected, tolerance, passes):
    count = 37  # whole packets, and a remainder
    found = compare(device, holding(pair[0], [computed] * count), holding(pair[1], [expected] * count), tolerance)
    assert found.mismatches == (0 if passes else count)


def test_slack_widens_the_allowance_of_its_own_element(device, holding):
    slack = holding("f32", [[0, 3], [0, 0]], "column_major")
    expected = holding("f64", np.zeros((2, 2)), "column_major")
    found = compare(device, holding("bf16", [[0, 2], [2, 0]]), expected, Tolerance(slack=slack))
    assert found.first == [Mismatch((1, 0), 0, 2)]


@pytest.mark.parametrize("variant", [0, 1])
@pytest.mark.parametrize(("name", "value"), [("f32", NAN), ("s64", 5)])
def test_an_unwritten_element_fails_even_where_nan_is_expected(device, holding, name, value, variant):
    computed, expected = holding(name, [0] * 40), holding(name, [value] * 40)
    poison(device, computed, variant)
    device.copy(computed.pointer, expected.pointer, expected.spec.nbytes // 4)
    found = compare(device, computed, expected, Tolerance(), poisoned=variant)
    assert (found.mismatches, found.unwritten, found.bounds) == (30, 30, ((10, 39),))


def test_the_error_map_shows_which_tile_is_wrong(device, holding):
    wrong = np.zeros((128, 64))
    wrong[4:8, 62:] = 1
    found = compare(device, holding("f32", wrong), holding("f32", 0 * wrong), Tolerance())
    assert np.shape(found.error_map) == (32, 32)
    assert found.error_map[1][31] == found.mismatches == 8


@given(data=st.data())
def test_a_checksum_ignores_the_layout_and_sees_one_changed_element(device, new_tensor, specs, data):
    spec = data.draw(st.sampled_from(list(DTYPES)).flatmap(specs))
    first, second = new_tensor(spec), new_tensor(data.draw(specs(spec.dtype, like=spec)))
    held = np.random.default_rng(0).integers(0, 2, spec.shape)
    for ref, variant in ((first, 0), (second, 1)):
        poison(device, ref, variant)
        upload(device, ref, held)
    assert checksum(device, first) == checksum(device, second)
    held.flat[data.draw(st.integers(0, spec.size - 1))] ^= 1
    upload(device, second, held)
    assert checksum(device, first) != checksum(device, second)


def test_checksums_tell_apart_order_signs_shape_and_type(device, holding):
    tensors = [("f32", [1, 2]), ("f32", [2, 1]), ("f32", [-1, -2]), ("f32", [[1, 2]]), ("tf32", [1, 2])]
    tensors += [
        ("cf32", [1 + 2j]),
        ("cf32", [2 + 1j]),
        ("f32", [INF]),
        ("f32", [NAN]),
        ("e4m3", [448]),
        ("e4m3", [NAN]),
    ]
    assert len({checksum(device, holding(*tensor)) for tensor in tensors}) == len(tensors)


@pytest.mark.parametrize("name", [name for name, dtype in DTYPES.items() if dtype.has_nan])
def test_all_nans_have_one_checksum(device, holding, name):
    quiet, signalling = (holding(name, [complex(NAN, NAN) if name[0] == "c" else NAN] * 37) for _ in range(2))
    poison(device, signalling)
    assert checksum(device, quiet) == checksum(device, signalling)


def test_a_seed_gives_the_same_checksum_on_every_device_and_in_every_release(device, new_tensor):
    """Stored results are replayed against their checksums, so these may never change."""
    found = {}
    for name, kind in (("f32", "normal"), ("bf16", "uniform"), ("s4", "integers"), ("cf64", "normal")):
        fill(device, ref := new_tensor("A", name, (33, 65)), Fill(kind, seed=7))
        found[name] = checksum(device, ref)
    assert found == {
        "f32": "ef97ced5eafb821f",
        "bf16": "b93b380931324c41",
        "s4": "0bab1a36cb617c0a",
        "cf64": "585ecacd0e742f84",
    }


@pytest.mark.parametrize("extent", [(0,), (3, 0), (0, 3), (1,), (1, 1)])
@pytest.mark.parametrize("name", ["f32", "s4"])
def test_empty_and_one_element_tensors_go_through_every_step(device, new_tensor, name, extent):
    ours, theirs = new_tensor("x", name, extent, "column_major"), new_tensor("x", name, extent)
    poison(device, ours)
    fill(device, ours, Fill("constant", value=3))
    fill(device, theirs, Fill("constant", value=3, provider="host"))
    found = compare(device, ours, theirs, Tolerance(), poisoned=0)
    assert (found.count, found.mismatches, trespass(device, ours)) == (np.prod(extent), 0, None)
    assert checksum(device, ours) == checksum(device, theirs)
    assert download(device, ours).tolist() == np.full(extent, 3).tolist()


@pytest.mark.gpu
@pytest.mark.parametrize("device_kind", ["cuda"], scope="session")
@pytest.mark.parametrize(("name", "kind"), [("e4m3", "normal"), ("u8", "integers")])
def test_a_tensor_of_more_than_2_to_the_32_elements_is_filled_and_compared(device, new_tensor, name, kind):
    extent = (70001, 65539)
    by_rows, by_columns = new_tensor("x", name, extent), new_tensor("x", name, extent, "column_major")
    spec, data = by_rows.spec, Fill(kind, min=0, max=100)
    for ref in (by_rows, by_columns):
        poison(device, ref)
        fill(device, ref, data)
        assert trespass(device, ref) is None
    for start in (0, 2**32 - 500, spec.size - 1000):
        expected = values(make_recipe(spec, data), spec.dtype, start, start + 1000)
        assert device.download(by_rows.pointer + start, 1000).tobytes() == expected.tobytes()
    assert compare(device, by_rows, by_columns, Tolerance()).mismatches == 0
    assert checksum(device, by_rows) == checksum(device, by_columns)

    changed = [(5, 65538), (70000, 65537)]
    for coordinate in changed:
        device.memset(by_columns.at(coordinate).address, 0x7E, 1)
    found = compare(device, by_columns, by_rows, Tolerance())
    assert (found.count, found.mismatches, [each.coordinate for each in found.first]) == (spec.size, 2, changed)
    assert checksum(device, by_rows) != checksum(device, by_columns)


@pytest.mark.parametrize(
    ("types", "computed", "expected", "atol", "share"),
    [
        (("f32", "f32"), [1, 2.25, 3, 4] * 4, [1, 2, 3, 4] * 4, 1, 0.25),
        (("f32", "f32"), [1, 5], [1, 2], 1, 3),
        (("bf16", "f64"), [256], [256.9], 1, 0),  # the one rounding is no use of the allowance
        (("bf16", "f64"), [258], [256.75], 1, 0.25),  # 257 would round to it
        (("bf16", "f64"), [-256], [-255.25], 0.5, 0.5),  # below 256 the step is half as long
        (("bf16", "f64"), [262], [256], 1, 5),
        (("s8", "s64"), [12], [10], 4, 0.5),
        (("f32", "f32"), [2], [1], 0, INF),
        (("f32", "f32"), [NAN], [1], 1, INF),
    ],
)
def test_the_share_used_is_the_least_allowance_that_would_pass(device, holding, types, computed, expected, atol, share):
    found = compare(device, holding(types[0], computed), holding(types[1], expected), Tolerance(atol))
    assert found.allowance_used == pytest.approx(share, rel=1e-5)
    assert bool(found.mismatches) == (share > 1)
