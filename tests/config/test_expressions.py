import math

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config.expressions import (
    MAX_DEPTH,
    MAX_LENGTH,
    Address,
    evaluate,
    names_in,
    whole_number,
    whole_numbers,
)
from pipeline.errors import ConfigError

NAMES = {"n": 1000, "B": 256, "a": 2.5, "kind": "f16", "in": 7, "lambda": 3, "x": Address("x")}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("ceil_div(n, B)", 4),
        ("round_up(n, B)", 1024),
        ("round_down(n, B)", 768),
        ("next_pow2(n)", 1024),
        ("next_pow2(B)", 256),
        ("min(n, B, 300) + max(1, 2)", 258),
        ("n / 3 * 3", 1000),
        ("(2**60 + 1) * 7 / 7", 2**60 + 1),
        ("ceil((2**60 + 1) / 2)", 2**59 + 1),
        ("n / 16", 62.5),
        ("2**-2", 0.25),
        ("1 << 20 | 0x10", 1048592),
        ("-a * 2", -5.0),
        ("1 / sqrt(B)", 0.0625),
        ("8 if kind == 'f16' else 4", 8),
        ("100 < B <= 256 and not n % 8", True),
        ("1 < 2 < 1 < 1 / 0", False),
        ("B in (128, 256)", True),
        ("B > 0 or 1 / 0", True),
        ("in * lambda", 21),
        ("n +\n  B", 1256),
        ("x + 2 * n - 1", Address("x", 1999)),
        ("x if false else null", None),
        ("1 + 2j", complex(1, 2)),
    ],
)
def test_an_expression_has_its_usual_value(text, value):
    result = evaluate(text, NAMES, "key")
    assert (result, type(result)) == (value, type(value))


@given(st.integers(0, 2**100), st.integers(1, 2**64))
def test_ceil_div_gives_the_fewest_blocks_that_cover(n, b):
    blocks = evaluate("ceil_div(n, b)", {"n": n, "b": b}, "key")
    assert (blocks - 1) * b < n <= blocks * b


def test_a_whole_float_is_a_size():
    assert [repr(whole_number(size, {"n": 1e6}, "key")) for size in (1e3, "n / 4")] == ["1000", "250000"]


@pytest.mark.parametrize("size", ["n / 3", 2.5, "kind", None, math.nan, "inf", "x"])
def test_a_size_that_is_not_whole_is_refused(size):
    with pytest.raises(ConfigError, match=r"^kernel\.grid: .* is not a (whole )?number"):
        whole_number(size, NAMES, "kernel.grid")


@pytest.mark.parametrize(
    "text", ["[ceil_div(n, B), 2]", "[min(n, 4, max(B, 1)), 2]", '["ceil_div(n, B)", 2]', "ceil_div(n, B), 2"]
)
def test_a_list_that_yaml_split_inside_a_call_is_put_back_together(text):
    assert whole_numbers(yaml.safe_load(text), NAMES, "key") == (4, 2)


def test_names_in_lists_values_but_not_functions():
    assert names_in("min(BM, min) * BN <= 1024 and true", "key") == {"BM", "BN", "min"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nn + 1", "Did you mean n?"),
        ("ceildiv(n, B)", "Did you mean ceil_div?"),
        ("ceil_div(n)", "ceil_div cannot take"),
        ("n / (B - 256)", "divides by zero"),
        ("ceil_div(n", "quote it"),
        ("n > 1 && B > 1", "`and`"),
        ("10^6", "write 10**6"),
        ("x * 2", "x is a tensor"),
        ("", "not an expression"),
        ("1e308 ** 2", "cannot be computed"),
        ("9 ** 9 ** 9", "256 bits"),
        ("(1 / 3) ** 10**9", "256 bits"),
        ("1 << 10**12", "256 bits"),
        ("2**200 * 2**200", "256 bits"),
        ("kind * 10**12", "not a number"),
        ("[1] * 10**12", "not a number"),
        ("1" + "+1" * MAX_LENGTH, f"limit of {MAX_LENGTH}"),
        ("-" * 100 + "1", f"limit of {MAX_DEPTH}"),
        ("(" * 400 + "1" + ")" * 400, "not an expression"),
        ("open('file')", "no function `open`"),
        ("__import__('math')", "no function `__import__`"),
        ("n.real", "no attributes"),
        ("kind.upper()", "no function"),
        ("n.__class__", "not allowed"),
        ("[n for n in (1, 2)]", "not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("(n := 1)", "not allowed"),
        ("f'{n}'", "not allowed"),
    ],
)
def test_a_bad_or_costly_expression_is_refused_with_its_key_and_cause(text, message):
    with pytest.raises(ConfigError, match=r"^kernel\.grid: ") as refusal:
        evaluate(text, NAMES, "kernel.grid")
    assert message in str(refusal.value)


@given(st.lists(st.sampled_from([*NAMES, *"+-*/(),[].09<:@~", "**", "<<", "1e9", "min", "if", "else", "not"])))
def test_any_text_gives_a_value_or_a_config_error(words):
    try:
        evaluate(" ".join(words), NAMES, "key")
    except ConfigError as error:
        assert str(error).startswith("key: ")


def test_sizeof_takes_a_type_or_a_name_that_holds_one():
    assert evaluate("sizeof(T) + sizeof(unsigned long long) + 4 * sizeof(e2m1)", {"T": "__half"}, "key") == 12
    assert names_in("n * sizeof(float) * sizeof(T)", "key") == {"n", "T"}
    with pytest.raises(ConfigError, match="sizeof takes an element type"):
        evaluate("sizeof(n)", {"n": 4}, "key")
