from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from random import Random

import numpy as np
import pytest

from pipeline.operations.gemm.hopper.choice import TUNABLES, choose_variant
from pipeline.operations.gemm.hopper.cost import COSTS, Costs, work_of

from .cases import H100


@pytest.fixture
def fitter(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return pytest.importorskip("fit_costs")


def problem_in(case):
    return {key: value for key, value in case.items() if not key.startswith("kernel.")}


def work_in(fitter, cases, facts):
    view = fitter.view_of(problem_in(cases[0]), facts)
    tunables = ({name: case[f"kernel.params.{name}"] for name in TUNABLES} for case in cases)
    return np.array([work_of(choose_variant(view, facts, each)) for each in tunables], float)


def test_the_fit_learns_a_card_with_other_constants(fitter):
    draw = Random(0)
    card = Costs(
        **{name: value * (1 if name == "tensor" else 2 ** draw.uniform(-1, 1)) for name, value in asdict(COSTS).items()}
    )
    works = [work_in(fitter, list(cases), H100) for _, cases in groupby(fitter.cases(H100, 40, 12, draw), problem_in)]
    problems = [fitter.Timed(work, fitter.estimates(work, card)) for work in works]
    fitted = fitter.fit([each for at, each in enumerate(problems) if at % 4])

    def misfit(costs):
        return np.mean([np.log(fitter.estimates(each.work, costs) / each.us).std() for each in problems[::4]])

    assert misfit(fitted) < misfit(COSTS) / 3
    assert fitter.losses(problems[::4], fitted).mean() < fitter.losses(problems[::4], COSTS).mean()


def test_a_measured_file_gives_back_each_variants_work(fitter, host, tmp_path, monkeypatch):
    monkeypatch.setattr(fitter, "random_layers", lambda *_: [{"m": 40, "n": 64, "k": 256}])
    monkeypatch.setattr(fitter, "random_shapes", lambda *_: [])
    cases = list(fitter.cases(host.facts, 1, 2, Random(0)))
    fitter.measure(tmp_path / "r.h5", cases, "device=host", "timing.samples=2")
    (timed,) = fitter.read(tmp_path / "r.h5")
    assert np.array_equal(timed.work, work_in(fitter, cases, host.facts))
    assert timed.us.shape == (2,)
