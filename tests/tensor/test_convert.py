import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.tensor.convert import convert, widen
from pipeline.tensor.dtypes import DTYPES

NARROW = ["f16", "bf16", "tf32", "e4m3", "e5m2"]


def value_of(number, name):
    return widen(convert(np.array([number]), DTYPES[name]), DTYPES[name]).item()


@pytest.mark.parametrize("name", NARROW)
def test_rounding_gives_the_bits_that_cutlass_gives(shared, name):
    cases = json.loads((shared / "cutlass" / "rounding.json").read_text())
    inputs = np.array([int(case["f32"], 16) for case in cases], np.uint32).view(np.float32)
    converted = convert(inputs, DTYPES[name])
    assert converted.view(f"u{converted.itemsize}").tolist() == [int(case[name], 16) for case in cases]


@pytest.mark.parametrize("name", NARROW)
@given(data=st.data())
def test_a_double_beside_a_tie_is_rounded_once(name, data):
    precision = DTYPES[name].precision
    significand = data.draw(st.integers(2 ** (precision - 1), 2**precision - 1))
    nudge, sign = data.draw(st.sampled_from([-1, 0, 1])), data.draw(st.sampled_from([-1, 1]))
    exact = significand + Fraction(1, 2) + Fraction(nudge, 2**40)
    assert value_of(sign * float(exact) / 2**precision, name) == sign * round(exact) / 2**precision


def test_an_integer_past_a_doubles_precision_is_rounded_once():
    assert value_of(-(2**62 + 2**54 + 1), "bf16") == -(2**62 + 2**55)
    assert value_of(2**62 + 2**54, "bf16") == 2**62


@pytest.mark.parametrize(
    ("number", "name", "expected"),
    [
        (2.5, "s8", 2), (3.5, "s8", 4), (300, "u8", 255), (-1, "u64", 0), (-9, "s4", -8), (7, "b1", 1),
        (np.nan, "s32", 0), (1e30, "s64", 2**63 - 1), (-np.inf, "s64", -(2**63)), (1e30, "u64", 2**64 - 1),
        (2**64 - 1, "s64", 2**63 - 1), (np.inf, "e4m3", 448), (-1e9, "e5m2", -57344), (1e300, "bf16", np.inf),
        (65520, "f16", np.inf), (True, "f32", 1), (2, "cf32", 2 + 0j),
    ],
)  # fmt: skip
def test_values_out_of_range_saturate_or_overflow_as_the_type_does(number, name, expected):
    assert value_of(number, name) == expected


@pytest.mark.parametrize(("values", "cause"), [(["1"], "not numbers"), ([None], "not numbers"), ([1j], "complex")])
def test_what_has_no_real_value_is_refused(values, cause):
    with pytest.raises(ValueError, match=cause):
        convert(values, DTYPES["f32"])


@pytest.mark.parametrize(
    ("name", "numbers", "values"),
    [
        ("e2m1", [0.25, 0.26, 0.75, 2.5, 3.5, 5, -7, np.inf, np.nan], [0, 0.5, 1, 2, 4, 4, -6, 6, 6]),
        ("e8m0", [1.49, 1.5, 0, -1, np.inf, np.nan], [1, 2, 2.0**-127, 2.0**-127, 2.0**127, np.nan]),
        ("bool", [0, 1, 7, -1], [False, True, True, False]),
    ],
)
def test_the_smallest_types_round_and_saturate(name, numbers, values):
    np.testing.assert_array_equal([value_of(number, name) for number in numbers], values)
