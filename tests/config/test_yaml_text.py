import math

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.config.yaml_text import dump, parse, read_file
from pipeline.errors import ConfigError


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-5", 0.00001),
        ("1E5", 100000.0),
        ("1_000", 1000),
        ("+7", 7),
        ("4096.0", 4096.0),
        (".5", 0.5),
        ("5.", 5.0),
        ("0x100", 256),
        ("-.inf", -math.inf),
        ("0", 0),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("'1e5'", "1e5"),
        ("TRUE", True),
        ("off", False),
        ("~", None),
    ],
)
def test_a_scalar_is_read_as_a_programmer_means_it(text, value):
    read = parse(f"x: {text}", "test")["x"]
    assert (read, type(read)) == (value, type(value))


def test_keys_are_always_names():
    assert parse("{on: 1, no: 2, 3: 4}", "test") == {"on": 1, "no": 2, "3": 4}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[ceil_div(n, B), 1]", ["ceil_div(n, B)", 1]),
        ("[min(ceil_div(n, 4), 8), a < b, c]", ["min(ceil_div(n, 4), 8)", "a < b", "c"]),
        ("{grid: ceil_div(n, 256), block: 32}", {"grid": "ceil_div(n, 256)", "block": 32}),
        ("{entry: gemm<A, B, 4>, grid: 1}", {"entry": "gemm<A, B, 4>", "grid": 1}),
        ("{y: x.sum(axis=1, keepdims=True)}", {"y": "x.sum(axis=1, keepdims=True)"}),
    ],
)
def test_a_call_that_yaml_splits_at_its_comma_is_joined_again(text, value):
    assert parse(text, "test") == value


def test_anchors_and_merge_keys_work():
    text = "a: &base {dtype: f32, role: input}\nb: {<<: *base, role: output}"
    assert parse(text, "test") == yaml.safe_load(text)


@pytest.mark.parametrize("encode", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n") + "\r\n"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encode):
    (file := tmp_path / "a.yaml").write_bytes(encode("problem:\n  n: 5  # größe\n  a:\t2\n").encode())
    assert read_file(file) == {"problem": {"n": 5, "a": 2}}


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))
ALIAS_TOWER = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 2000))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param("problem:\n\tn: 5\n", "line 2: YAML does not allow tabs", id="tab"),
        pytest.param("problem:\n  n: 5\n\tm: 5\n", "line 3: YAML does not allow tabs", id="later tab"),
        pytest.param("n: 1\nm: 2\nn: 3\n", "line 3: the key n is given twice", id="duplicate"),
        pytest.param("n: 010", "could be octal", id="octal"),
        pytest.param("p: {n: 100,003}", "003 has no value", id="thousands"),
        pytest.param("p: {n:5}", "a space after the colon", id="no space"),
        pytest.param("p: [${n}]", "needs quotes", id="interpolation in a list"),
        pytest.param("n: !!python/object/apply:os.getcwd []", "tag", id="tag"),
        pytest.param("n: 1\n---\nn: 2\n", "second document", id="documents"),
        pytest.param("a: &a [*a]", "names no anchor", id="cycle"),
        pytest.param("a: " + "[" * 100_000, "limit of 20 levels", id="nesting"),
        pytest.param(ALIAS_BOMB, "limit of 100,000 values", id="alias bomb"),
        pytest.param(ALIAS_TOWER, "limit of 20 levels", id="alias tower"),
        pytest.param("#" * (2**20 + 1), "limit of 1 MiB", id="size"),
        pytest.param("n: 5".encode("utf-16"), "Save it as UTF-8", id="utf-16"),
        pytest.param("n: \0", "plain UTF-8", id="binary"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, content, cause):
    (file := tmp_path / "a.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ConfigError, match=f"a.yaml.*{cause}"):
        read_file(file)


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**64), 2**64)
    | st.floats(allow_nan=False)
    | st.text('01e.-_:# ,[é\n"', max_size=6)
    | st.sampled_from(["1e5", "09", "1_0", "oN", "NuLL", "0o7", "f(a, b", "<<", "1:30", ".INF"])
)
NAMES = st.sampled_from(["a", "no", "1", "x y"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner), max_leaves=8)


@settings(max_examples=50)
@given(st.dictionaries(NAMES, VALUES, min_size=1))
def test_what_is_dumped_reads_back_the_same_here_and_in_plain_yaml(tree):
    assert repr(parse(dump(tree), "test")) == repr(yaml.safe_load(dump(tree))) == repr(tree)


def test_a_no_break_space_after_a_lone_key_is_named():
    with pytest.raises(ConfigError, match=r"line 2: .*no-break space"):
        parse("problem:\n  n:\xa05\n", "a.yaml")
