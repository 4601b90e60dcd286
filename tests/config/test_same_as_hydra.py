"""Seeded random experiments, overrides and sweeps, against what `hydra.compose` makes of the same files and words."""

import json
import random

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from pipeline.config.request import load_request
from pipeline.resources import CONF

VALUES = {
    "seed": [1, 2, "${problem.k}", "???"],
    "problem.m": [8, 16, "${problem.k}", "${oc.select:timing.samples,5}"],
    "problem.n": [8, 24, "${.m}", "${oc.decode:'1${problem.m}'}"],
    "problem.k": [32, 64],
    "timing.samples": [3, 4],
    "timing": [{"warmup": 1}, {"mode": "once", "samples": 9}],
    "tensors.A.layout": ["row_major", "column_major"],
    "tensors.A.init": [{"kind": "uniform", "max": 2}, {"kind": "normal"}, None],
    "tensors.A.init.min": [0, -1.5],
    "tensors.C.stride": [[1, 512], 1024, None],
    "kernel.name": ["plain", "m${problem.m}_${tensors.A.dtype}"],
    "verify.references": [["host"], ["device", "host"], None],
}
GROUPS = {"device": ["host", "cuda"], "init": ["uniform", "identity"]}  # no file sets their keys


def random_file(rng, bases):
    content = OmegaConf.create()
    for key in rng.sample(list(VALUES), 5):
        OmegaConf.update(content, key, rng.choice(VALUES[key]))
    if rng.random() < 0.5:
        content.tensors = content.get("tensors", {})
        content.tensors.D = rng.choice(["${tensors.A}", {"layout": "column_major"}])
    defaults = rng.sample([*bases, "_self_"], len(bases) + 1)
    defaults += [{f"override /{group}": rng.choice(options)} for group, options in GROUPS.items() if rng.random() < 0.3]
    return "# @package _global_\n" + OmegaConf.to_yaml({"defaults": defaults, **OmegaConf.to_container(content)})


def word(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{word(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


@pytest.mark.parametrize("seed", range(12))
def test_every_point_of_a_sweep_is_what_hydra_composes(write, tmp_path, seed):
    rng = random.Random(seed)
    write("seed: 3", "work/first.yaml")
    write(random_file(rng, []), "work/sub/deep.yaml")
    write(random_file(rng, ["deep"]), "work/sub/base.yaml")
    write(random_file(rng, []), "work/other.yaml")
    file = write(random_file(rng, ["sub/base", "other", "first"]))
    write("defaults: [config, experiment, _self_]", "work/primary.yaml")

    choices = {key: [value for value in values if value != "???"] for key, values in (VALUES | GROUPS).items()}
    keys = rng.sample(list(choices), 6)
    fixed = {key: rng.choice(choices[key]) for key in keys[:2]}
    swept = [f"{key}={','.join(map(word, choices[key]))}" for key in keys[2:]]
    request = load_request(file, [*(f"{key}={word(value)}" for key, value in fixed.items()), *swept], multirun=True)

    for _ in range(2):
        point = {axis.key: rng.choice(axis.values) for axis in request.axes}
        words = [f"{'' if key in GROUPS else '++'}{key}={word(value)}" for key, value in (fixed | point).items()]
        with initialize_config_dir(str(tmp_path / "work"), version_base="1.3"):
            hydras = compose("primary", [f"hydra.searchpath=['file://{CONF}']", *words])
        case = request.resolve(point)
        assert case.unresolved == OmegaConf.to_container(hydras)
        assert case.tree == OmegaConf.to_container(hydras, resolve=True)
