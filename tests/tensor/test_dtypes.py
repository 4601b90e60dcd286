import pickle

import pytest

from pipeline.errors import ConfigError
from pipeline.tensor.dtypes import DTYPES, dtype


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("BF16", "bf16"),
        ("float32", "f32"),
        ("Int8", "s8"),
        ("uint4", "u4"),
        ("complex64", "cf32"),
        ("bfloat16", "bf16"),
        ("float", "f32"),
        ("__nv_bfloat16", "bf16"),
        ("unsigned  long long", "u64"),
        ("std::int16_t", "s16"),
        ("kb::e2m1", "e2m1"),
    ],
)
def test_long_names_and_any_letter_case_find_a_type(given, name):
    assert dtype(given) is DTYPES[name]


def test_an_unknown_type_gets_the_key_and_a_suggestion():
    with pytest.raises(ConfigError, match=r"problem\.accumulator: 'fp16' is not an element type\. Did you mean f16"):
        dtype("fp16", "problem.accumulator")


def test_types_know_their_limits():
    limits = {name: (DTYPES[name].lowest, DTYPES[name].highest) for name in ("b1", "s4", "u64", "e4m3", "f16", "tf32")}
    assert limits == {
        "b1": (0, 1),
        "s4": (-8, 7),
        "u64": (0, 2**64 - 1),
        "e4m3": (-448, 448),
        "f16": (-65504, 65504),
        "tf32": (-2047 * 2.0**117, 2047 * 2.0**117),
    }


def test_a_type_is_itself_after_a_trip_to_a_worker():
    assert {pickle.loads(pickle.dumps(each)) for each in DTYPES.values()} == set(DTYPES.values())
