"""In a sweep, the sanitizer runs in processes of its own."""

from pathlib import Path

import pytest

from pipeline.cli.main import main
from pipeline.device import snapshot
from pipeline.results.reader import open_results
from pipeline.sweep import sanitizers
from pipeline.sweep.pool import ChildDied
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec

EXPERIMENT = Path(__file__).with_name("neighbours.yaml")


def verdicts(path):
    with open_results(path) as results:
        rows = [case.row for case in results]
    return [(row["status"], row.get("message"), row.get("sanitized"), bool(row.get("time_ms"))) for row in rows]


@pytest.fixture
def submitted(monkeypatch):
    calls, submit = [], sanitizers.Sanitizers.submit
    monkeypatch.setattr(sanitizers.Sanitizers, "submit", lambda *given: calls.append(given) or submit(*given))
    return calls


def test_a_sweep_gives_in_order_the_verdicts_of_single_runs(bed, device_kind, submitted):
    bed.experiment, alone = EXPERIMENT, []
    for races, n in ((0, 64), (1, 64), (0, 128), (1, 128)):
        words = f"kernel.params.RACES={races}", f"problem.n={n}", f"output.path={races}-{n}.h5"
        main([str(EXPERIMENT), f"device={device_kind}", *words])
        alone += verdicts(f"{races}-{n}.h5")
    assert not submitted
    bed.sweep("kernel.params.RACES=0,1", "problem.n=64,128", f"device={device_kind}", "sweep.leaders=0")
    assert len(submitted) == 4
    assert verdicts(bed.path) == alone
    assert [(status, is_timed) for status, *_, is_timed in alone] == [("passed", True)] + [("incorrect", False)] * 3
    assert not list(Path().rglob("*.snapshot"))


def test_a_sanitizer_that_dies_costs_no_case_and_the_case_says_so(bed, monkeypatch):
    def die(*_):
        raise ChildDied("was ended by SIGSEGV")

    monkeypatch.setattr(sanitizers.Sanitizers, "_in_process", die)
    assert bed.sweep("problem.n=1,2") == 0
    assert bed.column("sanitized") == [0, 0]
    assert set(bed.column("message")) == {"the sanitizer could not check it: its process was ended by SIGSEGV"}


def test_tensors_too_large_to_save_get_no_snapshot(host, tmp_path):
    large = TensorRef(0, TensorSpec.create("x", "f32", 2**25))
    assert snapshot.Snapshots(host).take(None, None, {large: "0"}, tmp_path) is None
    assert not list(tmp_path.iterdir())
