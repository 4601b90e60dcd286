import numpy as np
import pytest

from pipeline.measure.statistics import estimate, is_steady


def test_the_interval_is_the_one_in_binomial_tables():
    # Exact 95% limits for a median: the 2nd and 9th of 10 values, the 40th and 61st of 100.
    for count, low, high in ((10, 2, 9), (20, 6, 15), (100, 40, 61)):
        found = estimate(list(range(count, 0, -1)))
        assert (found.low, found.median, found.high) == (low, (count + 1) / 2, high)


@pytest.mark.parametrize("count", [10, 31, 200])
def test_the_interval_holds_the_true_median_of_a_skewed_distribution(count):
    draws = np.random.default_rng(count).lognormal(size=(1500, count))
    covered = np.mean([found.low <= 1 <= found.high for found in map(estimate, draws.tolist())])
    assert 0.935 <= covered <= 0.99


def test_outliers_move_neither_median_nor_spread():
    found = estimate([1.0, 2.0, 3.0, 4.0, 1e9])
    assert (found.median, found.spread) == (3, 2 / 3)


def test_one_sample_is_its_own_estimate():
    found = estimate([2.5])
    assert (found.low, found.median, found.high, found.spread) == (2.5, 2.5, 2.5, 0)


def test_few_noisy_samples_are_not_steady():
    assert not is_steady(np.random.default_rng(0).normal(1, 0.05, 20).tolist(), precision=0.005)


def test_a_drifting_median_is_not_steady():
    assert not is_steady(np.linspace(1, 1.2, 400).tolist(), precision=0.005)


def test_a_tiny_kernel_is_steady_at_the_resolution_of_the_clock():
    ticks = [0.004 + 0.000032 * (index % 3) for index in range(12)]
    assert is_steady(ticks, precision=0.001)
