import re

import numpy as np
import pytest

from pipeline.results import comparison
from pipeline.results.comparison import Verdict, compare
from pipeline.results.digests import Timing
from pipeline.results.reader import open_results


def judge(old, new):
    return comparison.judge(Timing.of(old), Timing.of(new))


@pytest.fixture
def verdicts(written):
    def between(old, new):
        with open_results(written(*old, name="old.h5")) as before, open_results(written(*new, name="new.h5")) as after:
            return [change.verdict for change in compare(before, after)]

    return between


def run_of(rng, ms, spread=0.01, count=20, drift=0.004):
    median = ms * (1 + rng.normal(0, drift))
    return (median * rng.lognormal(0, spread, count)).tolist()


def share_judged(verdict, old_ms, new_ms, **noise):
    rng = np.random.default_rng(1)
    found = [judge(run_of(rng, old_ms, **noise), run_of(rng, new_ms, **noise))[0] for _ in range(300)]
    return found.count(verdict) / len(found)


@pytest.mark.parametrize("noise", [{}, {"spread": 0.2}, {"spread": 0.05, "count": 10}])
def test_drift_and_scatter_are_not_a_change(noise):
    assert share_judged(Verdict.SAME, 1, 1, **noise) >= 0.95


def test_three_percent_is_a_change_where_samples_are_steady():
    assert share_judged(Verdict.SLOWER, 1, 1.03, spread=0.003) >= 0.9
    assert share_judged(Verdict.FASTER, 1.03, 1, spread=0.003) >= 0.9


def test_a_few_outliers_neither_make_nor_hide_a_change():
    steady, spiky = [1.0] * 30, [1.0] * 27 + [9.0] * 3
    assert judge(steady, spiky)[0] == Verdict.SAME
    assert judge(spiky, [1.05] * 30)[0] == Verdict.SLOWER


def test_a_clock_that_wanders_under_a_power_cap_is_not_a_change():
    first = [2.80] * 8 + [2.60] * 4 + [2.48] * 12 + [2.50] * 8 + [2.60] * 8
    second = [2.89] * 3 + [2.66] * 12 + [2.60] * 20 + [2.65] * 5
    assert judge(first, second)[0] == Verdict.SAME


def test_a_fraction_of_a_microsecond_is_not_a_change():
    assert judge([0.00778] * 300, [0.00757] * 300)[0] == Verdict.SAME


def test_every_kind_of_change_gets_its_verdict(case, verdicts):
    pairs = {
        Verdict.SAME: ({"ms": 1}, {"ms": 1.01}),
        Verdict.SLOWER: ({"ms": 1}, {"ms": 1.1, "source": "edited"}),
        Verdict.FASTER: ({"ms": 1}, {"ms": 0.9}),
        Verdict.BROKEN: ({"ms": 1}, {"ms": 0.1, "status": "incorrect"}),
        Verdict.FIXED: ({"status": "timeout"}, {}),
        Verdict.UNTIMED: ({}, {"ms": None}),
    }
    old = [case(block=block, **before) for block, (before, _) in enumerate(pairs.values())]
    new = [case(block=block, **after) for block, (_, after) in enumerate(pairs.values())]
    assert verdicts([case(block=90), *old[::-1]], [*new, case(block=91)]) == [*pairs, Verdict.NEW, Verdict.MISSING]


def test_cublas_is_a_control_only_where_the_gpu_was_throttled(case, verdicts):
    def raced(block, ms, cublas_ms, throttled=False):
        samples = {"samples_ms": [ms] * 10, "cublas_samples_ms": [cublas_ms] * 10}
        return case(block=block, ms=ms, samples=samples, metrics={"throttled": throttled})

    old = [raced(1, 1, 2), raced(2, 1, 2.02, throttled=True), raced(3, 1, 2)]
    new = [raced(1, 1.15, 2.26, throttled=True), raced(2, 1.05, 2), raced(3, 1.05, 2.2)]
    assert verdicts(old, new) == [Verdict.SAME, Verdict.SLOWER, Verdict.SLOWER]


def test_cases_match_on_another_device_but_host_time_is_not_gpu_time(case, verdicts):
    old = [case(block=1), case(block=2)]
    new = [case(block=1, ms=2, settings={"device": "Other GPU"}), case(block=2, ms=2, settings={"device": "host"})]
    assert verdicts(old, new) == [Verdict.SLOWER, Verdict.UNTIMED]


def test_the_only_case_of_a_problem_matches_whatever_its_kernel(case, verdicts):
    new = [case(m=1, block=5, ms=2, settings={"kernel": "other"}), case(m=3)]
    assert verdicts([case(m=1), case(m=2)], new) == [Verdict.SLOWER, Verdict.NEW, Verdict.MISSING]


def test_turning_the_check_off_fixes_nothing(case, verdicts):
    before = ["passed", "incorrect", "compile_error", "not_verified"]
    old = [case(block=block, status=status) for block, status in enumerate(before)]
    new = [case(block=block, status="not_verified") for block in range(4)]
    assert verdicts(old, new) == [Verdict.UNVERIFIED, Verdict.UNVERIFIED, Verdict.FIXED, Verdict.SAME]


def test_a_superseded_case_is_not_compared(case, verdicts):
    assert verdicts([case(ms=9, source="first"), case(ms=1)], [case(ms=1)]) == [Verdict.SAME]


def test_changed_sources_environment_and_outputs_are_named(case, written, command):
    after = case(ms=1.5, source="edited", checksums={"A": "1", "D": "3"})
    after.provenance["driver"] = "590.0"
    status, printed = command("compare", written(case(checksums={"A": "1", "D": "2"})), written(after, name="new.h5"))
    assert status == 0
    assert re.search(r"slower +1\.000 ms +1\.500 ms +\+50\.0% +1\.5% +D$", printed, re.MULTILINE)
    for note in ("source changed: kernels/gemm.cu", "driver 580.1 -> 590.0", "other values in D (1 case)"):
        assert note in printed


@pytest.mark.parametrize(
    ("new", "flags", "status"),
    [
        ({"ms": 1.08}, ["--threshold", "5"], 1),
        ({"ms": 1.08}, ["--threshold", "10%"], 0),
        ({"ms": 1.08}, ["--threshold", "0", "--noise", "10"], 0),
        ({"ms": 0.5}, ["--threshold", "0"], 0),
        ({"status": "incorrect"}, ["--threshold", "50"], 1),
        ({"status": "not_supported", "ms": None}, ["--threshold", "50"], 1),
        ({"status": "not_verified"}, ["--threshold", "50"], 1),
        ({"ms": None}, ["--threshold", "50"], 1),
        ({"m": 1}, ["--threshold", "50"], 1),
        ({}, ["--threshold", "nan"], 2),
        ({}, ["--threshold=-1"], 2),
    ],
)
def test_a_threshold_fails_a_ci_job(case, written, command, new, flags, status):
    assert command("compare", written(case()), written(case(**new), name="new.h5"), *flags)[0] == status


@pytest.fixture
def traced(case):
    """A 5 us kernel, to which events add `overhead_us`."""

    def make(us, overhead_us=3.9, launches=1):
        kernel, events = (
            [(total + jitter) / 1e3 for jitter in (-0.032, 0, 0.032)] * 20 for total in (us, us + overhead_us)
        )
        metrics = {"kernel_time_ms": us / 1e3, "launches": launches}
        return case(ms=events[1], metrics=metrics, samples={"samples_ms": events, "kernel_samples_ms": kernel})

    return make


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ({"us": 5.15}, "slower"),
        ({"us": 5, "overhead_us": 4.7}, "same"),
        ({"us": 5, "overhead_us": 5, "launches": 2}, "slower"),
        ({"us": 5, "overhead_us": 30, "launches": 1}, "slower"),
    ],
    ids=["3% in the kernel", "9% in the events alone", "a gap between two launches", "a wait for the host"],
)
def test_a_short_kernel_is_judged_by_its_own_duration(traced, written, command, new, verdict):
    text = command("compare", written(traced(5), name="old.h5"), written(traced(**new), name="new.h5"))[1]
    assert f"1 case: 1 {verdict}" in text
    assert ("5.000 us kernel" in text) == ("launches" not in new)


def test_a_file_with_no_kernel_times_is_compared_by_events(case, traced, written, command):
    text = command("compare", written(case(ms=0.0089), name="old.h5"), written(traced(5), name="new.h5"))[1]
    assert "1 case: 1 same" in text and "us kernel" not in text
