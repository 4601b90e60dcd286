import pytest

from pipeline.errors import ConfigError


def tensor(plan, name="x", **keys):
    sign = "" if name in "xy" else "+"
    return plan("map.yaml", {f"{sign}tensors.{name}.{key}": value for key, value in keys.items()}).tensors[name]


def test_a_problem_value_may_be_an_expression_over_those_before_it(plan):
    changes = {"problem.n": "2**10", "+problem.half": "n / 2", "tensors.x.extent": ["half", "ceil_div(n", "100)"]}
    assert plan("map.yaml", changes).tensors["x"].spec.extent == (512, 11)


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ({}, "normal"),
        ({"dtype": "s8"}, "integers"),
        ({"role": "inout"}, "normal"),
        ({"role": "output"}, None),
        ({"role": "workspace"}, None),
        ({"role": "output", "init": {"value": 0}}, "constant"),
        ({"init": {"min": 0, "max": 1}}, "uniform"),
        ({"dtype": "s32", "init": {"min": 0, "max": "n - 1"}}, "integers"),
        ({"init": {"kind": "none"}}, None),
    ],
)
def test_the_role_type_and_keys_decide_the_fill(plan, keys, kind):
    fill = tensor(plan, **keys).fill
    assert (fill and fill.kind) == kind


def test_an_input_may_repeat_its_elements(plan):
    assert tensor(plan, extent=[4, "n"], layout="strided", stride=[0, 1]).spec.capacity == 50000


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("y", {"extent": [4, 8], "layout": "strided", "stride": [4, 1]}, r"y.stride: .* overlap"),
        ("x", {"extent": ["n / 7"]}, r"x.extent: .* not a whole number"),
        ("x", {"extent": ["-n"]}, r"x.extent: -50000 is negative"),
        ("x", {"dtype": "f33"}, r"x.dtype: .* Did you mean f32\?"),
        ("x", {"init": {"kind": "normal", "min": 0}}, r"x.init.min: kind normal does not use this"),
        ("x", {"init": {"kind": "uniform", "min": 2, "max": 1}}, r"x.init"),
        ("x", {"init": {"kind": "file"}}, r"x.init.path: this is missing"),
        ("x", {"init": {"path": "absent.npy"}}, r"x.init.path: there is no file"),
        ("x", {"persistent": True}, r"x.persistent: this is for a workspace"),
        ("z", {"dtype": "f32"}, r"z.extent: this is missing"),
        ("n", {"dtype": "f32", "extent": 1}, r"n: problem.n has the same name"),
    ],
)
def test_a_mistake_names_its_tensor_and_cause(plan, name, keys, message):
    with pytest.raises(ConfigError, match=f"^tensors.{message}"):
        tensor(plan, name, **keys)
