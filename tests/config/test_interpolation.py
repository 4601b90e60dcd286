from datetime import datetime

import pytest
from omegaconf import OmegaConf

from pipeline.config.interpolation import Interpolator
from pipeline.errors import ConfigError

NOW = datetime(2020, 2, 3)


def interpolate(tree, now):
    interpolator = Interpolator()
    interpolator.now = now
    return interpolator.resolve(tree)


@pytest.mark.parametrize(
    "text",
    [
        "${p.m}",
        "${p}",
        "${p.m} * ${p.chained}",
        "${.near}",
        "${..p.m}",
        "${p.sizes[1]}",
        "${p.sizes.0}",
        "${p.${p.which}}",
        r"\${p.m} and ${p.m}",
        "${oc.env:KERNELBED_TEST_VALUE}",
        "${oc.env:KERNELBED_TEST_UNSET,fallback}",
        "${oc.env:KERNELBED_TEST_UNSET,null}",
        "${oc.env:KERNELBED_TEST_UNSET,${p.m}}",
        "${oc.select:p.chained}",
        "${oc.select:p.absent,3}",
        "${oc.select:p.absent,${p.sizes}}",
        "${oc.select:.near,3}",
        "${oc.select:p}",
        "${oc.select:alias.sizes.1}",
        "${alias.chained}",
        "${oc.decode:'[1, ${p.m}]'}",
        "${oc.decode:${oc.env:KERNELBED_TEST_UNSET,1e3}}",
        "${oc.dict.keys:p}",
        "${oc.dict.values:p}",
        "${oc.create:{a: ${p.m}}}",
        "${product:${p.m},${.near}}",
        "${sibling:near}",
        "${size_of:${p}}",
    ],
)
def test_an_interpolation_means_what_it_does_in_omegaconf(monkeypatch, resolver, text):
    resolver("product", lambda a, b: a * b)
    resolver("sibling", lambda name, _parent_: _parent_[name])
    resolver("size_of", lambda section: section.m)
    monkeypatch.setenv("KERNELBED_TEST_VALUE", "seven")
    tree = {"p": {"m": 64, "chained": "${.m}", "sizes": [1, 2], "which": "m"}, "q": {"near": 2.5, "value": text}}
    tree["alias"] = "${p}"
    assert interpolate(tree, NOW) == OmegaConf.to_container(OmegaConf.create(tree), resolve=True)


def test_now_is_the_time_of_the_request():
    assert interpolate({"path": "${now:%Y-%m-%d}.h5"}, NOW) == {"path": "2020-02-03.h5"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${oc.env:KERNELBED_TEST_UNSET,~/data/${n}}", "~/data/1"),
        ("${oc.env:KERNELBED_TEST_UNSET, ceil_div(n, 4)}", "ceil_div(n, 4)"),
        ("${oc.env:KERNELBED_TEST_UNSET,1e-5}", "1e-5"),
        ("${now:%d,%m}", "03,02"),
        ("${sizes[${n}]} ${size_${n}}", "16 32"),
    ],
)
def test_text_that_omegaconf_would_want_quoted_is_taken_as_it_is(text, value):
    assert interpolate({"n": 1, "sizes": [8, 16], "size_1": 32, "value": text}, NOW)["value"] == value


def test_a_resolver_sees_each_case_and_not_the_one_before():
    interpolator = Interpolator()
    found = [{"m": 1}, {"m": 1.0}, {}, {"m": {"a": 1}}, {"m": [2]}, {"m": {"b": 2}}, {"m": None}, {"m": "${k}"}, {}]
    for section in found:
        tree = {"k": 7, "p": section, "value": "${oc.select:p.m,absent}"}
        assert repr(interpolator.resolve(tree)) == repr(OmegaConf.to_container(OmegaConf.create(tree), resolve=True))


def test_a_job_needs_no_resolver_registered(resolver):
    cloudpickle = pytest.importorskip("cloudpickle")  # what submitit and Ray send a job with
    resolver("twice", lambda value: 2 * value)
    (interpolator := Interpolator()).resolve({"n": "${twice:1}"})
    sent = cloudpickle.dumps(interpolator)
    OmegaConf.clear_resolver("twice")
    assert cloudpickle.loads(sent).resolve({"n": "${twice:4}"}) == {"n": 8}


def doubling(double):
    return {"a0": "xx"} | {f"a{level}": double(f"${{a{level - 1}}}") for level in range(1, 19)}


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"a": "${b}", "b": "${a}"}, "leads back to itself"),
        ({"a": {"b": "${a}"}}, "leads back to itself"),
        ({"problem": {"rows": 1}, "a": "${problem.row}"}, "Did you mean problem.rows"),
        ({"a": "${b"}, "not closed"),
        ({"a": "${eval:1+1}"}, "resolver eval is not supported"),
        ({"a": "${oc.env:KERNELBED_TEST_UNSET}"}, "is not set"),
        ({"a": "???"}, "a=VALUE"),
        (doubling(lambda inner: inner * 9), "limit of"),
        (doubling(lambda inner: [inner] * 9), "limit of"),
        ({f"a{level}": f"${{a{level + 1}}}" for level in range(2000)}, "limit of 20"),
        ({"a0": 1} | {f"a{level + 1}": f"${{a{level}}}" for level in range(21)}, "limit of 20"),
        (dict(reversed(doubling(lambda inner: inner.replace("{", "{oc.select:") * 9).items())), "limit of"),
        (doubling(lambda inner: [inner.replace("{", "{oc.select:")] * 9), "limit of"),
        ({"a": "${oc.select:b}", "b": "${oc.decode:'\\${a}'}"}, "leads back to itself"),
        ({"a": "${oc.decode:3}"}, "a: .* failed: .*can only take strings"),
        ({"a": "${a:" * 2000 + "}" * 2000}, "^a: "),
    ],
)
def test_an_interpolation_that_cannot_work_names_the_cause(tree, cause):
    with pytest.raises(ConfigError, match=cause):
        interpolate(tree, NOW)
