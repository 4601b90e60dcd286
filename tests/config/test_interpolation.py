from datetime import datetime

import pytest
from omegaconf import OmegaConf

from pipeline.config.interpolation import interpolate
from pipeline.errors import ConfigError

NOW = datetime(2020, 2, 3)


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
    ],
)
def test_an_interpolation_means_what_it_does_in_omegaconf(monkeypatch, text):
    monkeypatch.setenv("KERNELBED_TEST_VALUE", "seven")
    tree = {"p": {"m": 64, "chained": "${.m}", "sizes": [1, 2], "which": "m"}, "q": {"near": 2.5, "value": text}}
    assert interpolate(tree, NOW) == OmegaConf.to_container(OmegaConf.create(tree), resolve=True)


def test_now_is_the_time_of_the_request():
    assert interpolate({"path": "${now:%Y-%m-%d}.h5"}, NOW) == {"path": "2020-02-03.h5"}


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
    ],
)
def test_an_interpolation_that_cannot_work_names_the_cause(tree, cause):
    with pytest.raises(ConfigError, match=cause):
        interpolate(tree, NOW)
