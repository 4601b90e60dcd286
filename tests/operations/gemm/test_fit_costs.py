from pathlib import Path
from random import Random

import numpy as np
import pytest

from .cases import H100


@pytest.fixture
def fitter(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return pytest.importorskip("fit_costs")


def work_in(fitter, model, cases, facts):
    return fitter.timed(model, [case | {"time_ms": 1} for case in cases], facts).work


@pytest.mark.parametrize("name", ["hopper", "simt"])
def test_the_fit_learns_a_card_with_other_constants(fitter, name):
    draw, model = Random(0), fitter.MODELS[name]
    card = fitter.moved(model, [draw.uniform(-0.7, 0.7) for _ in fitter.free_constants(model)])
    cases = [list(fitter.variants_of(model, each, H100, 10, draw)) for each in fitter.random_problems(model, 64, draw)]
    works = [work_in(fitter, model, each, H100) for each in cases]
    problems = [fitter.Timed(work, model.estimates(work, card)) for work in works]
    fitted = fitter.fit(model, [each for at, each in enumerate(problems) if at % 4])

    def misfit(costs):
        return np.mean([np.log(model.estimates(each.work, costs) / each.us).std() for each in problems[::4]])

    assert misfit(fitted) < misfit(model.costs) / 2
    assert fitter.losses(model, problems[::4], fitted).mean() < fitter.losses(model, problems[::4], model.costs).mean()


def test_a_tiled_model_is_fitted_without_moving_the_others(fitter):
    draw, model = Random(0), fitter.MODELS["widened"]
    cases = [list(fitter.variants_of(model, each, H100, 4, draw)) for each in fitter.random_problems(model, 4, draw)]
    works = [work_in(fitter, model, each, H100) for each in cases]
    fitted = fitter.fit(model.alone(), [fitter.Timed(work, 2 * model.estimates(work, model.costs)) for work in works])
    assert fitted.products > model.costs.products
    assert (fitted.dram, fitted.launch) == (model.costs.dram, model.costs.launch)


@pytest.mark.parametrize("name", ["hopper", "dmma"])
def test_a_measured_file_gives_back_each_variants_work(fitter, host, tmp_path, name):
    model = fitter.MODELS[name]
    settings = {"problem.m": 40, "problem.n": 64, "problem.k": 256} | model.kinds[0]
    cases = list(fitter.variants_of(model, settings, host.facts, 2, Random(0)))
    fitter.measure(model, tmp_path / "r.h5", cases, "device=host", "timing.samples=2")
    (timed,) = fitter.read(model, tmp_path / "r.h5")
    assert np.array_equal(timed.work, work_in(fitter, model, cases, host.facts))
    assert timed.us.shape == (2,)
