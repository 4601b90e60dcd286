"""A resumed run repeats a case when anything that decided its result has changed, and only then."""

from dataclasses import replace

import h5py
import numpy as np
import pytest

from pipeline.cli.main import main
from pipeline.config.request import load_request
from pipeline.operations.gemm.tiled import simt
from pipeline.sweep.planner import plan_point
from pipeline.sweep.space import Point

RESUME = "output.resume=true"
OWN_REFERENCE = ("~verify.expect", "verify.function=copy/truth.py:truth")
START = "import h5py, sys\nimport numpy as np\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
READERS = {
    "at each call": "def truth(x):\n    return x * np.load(HERE / f'w{1 + 1}.npy')",
    "as it is imported": "W = np.load(HERE / f'w{1 + 1}.npy')\ndef truth(x):\n    return x * W",
    "through a C library": "def truth(x):\n    return x * h5py.File('copy/w.h5')['w'][()]",
    "as a module elsewhere": "sys.path.append(str(HERE / 'lib'))\nfrom w import W\ndef truth(x):\n    return x * W",
}


def save_weight(folder, value):
    np.save(folder / "w2.npy", value)
    with h5py.File(folder / "w.h5", "w") as file:
        file["w"] = value
    (folder / "lib").mkdir(exist_ok=True)
    (folder / "lib" / "w.py").write_text(f"W = {value}\n" * value)  # Python sees a quick edit only by its size


@pytest.mark.parametrize("reader", READERS)
def test_editing_a_file_that_the_reference_reads_runs_the_case_again(bed, reader, capsys):
    bed.copy_experiment()
    folder = bed.experiment.parent
    (folder / "truth.py").write_text(START + READERS[reader])
    save_weight(folder, 3)
    assert bed.sweep(*OWN_REFERENCE) == 0
    written = bed.path.read_bytes()
    assert bed.sweep(*OWN_REFERENCE, RESUME) == 0
    assert bed.path.read_bytes() == written
    assert main(["replay", str(bed.path)]) == 0

    save_weight(folder, 4)
    assert bed.sweep(*OWN_REFERENCE, RESUME) == 1
    assert (bed.column("status"), bed.column("superseded")) == (["passed", "incorrect"], [True, False])


def test_a_file_that_the_reference_writes_is_no_input(bed):
    bed.copy_experiment()
    (bed.experiment.parent / "truth.py").write_text(
        "def truth(x, a):\n    print(a, file=open('calls.txt', 'a'))\n    return a * x"
    )
    assert bed.sweep(*OWN_REFERENCE, "problem.a=1,2") == 0
    calls = bed.path.with_name("calls.txt").read_text()
    assert bed.sweep(*OWN_REFERENCE, "problem.a=1,2", RESUME) == 0
    assert bed.path.with_name("calls.txt").read_text() == calls


def test_a_reference_that_lacked_its_file_is_asked_again(bed):
    bed.copy_experiment()
    (bed.experiment.parent / "truth.py").write_text(START + "def truth(x, a):\n    return x * np.load(f'w{a}.npy')")
    np.save("w1.npy", 1)
    bed.sweep(*OWN_REFERENCE, "problem.a=1,2")
    assert bed.column("status") == ["passed", "invalid_problem"]
    np.save("w2.npy", 2)
    bed.sweep(*OWN_REFERENCE, "problem.a=1,2", RESUME)
    assert bed.column("status")[-1] == "passed"


def test_helpers_in_a_folder_with_no_init_file_are_among_the_sources(bed):
    bed.copy_experiment()
    (helpers := bed.experiment.parent / "helpers").mkdir()
    (helpers / "scaling.py").write_text("from . import factor\ndef scaled(x):\n    return factor.A * x")
    (helpers / "factor.py").write_text("A = 3")
    (helpers.parent / "truth.py").write_text("from helpers.scaling import scaled\ndef truth(x):\n    return scaled(x)")
    sources = plan_point(bed.request(*OWN_REFERENCE), Point(), []).inputs.sources
    assert {"truth.py", "helpers/scaling.py", "helpers/factor.py"} <= sources.keys()
    assert bed.sweep(*OWN_REFERENCE) == 0


def test_the_variant_that_a_built_in_chose_is_in_the_case_and_not_in_the_slot(monkeypatch):
    request = load_request(None, ["kernel=gemm_simt", "device=host"])
    before, plan = plan_point(request, Point(), []), simt.plan
    stages = 5 - before.plan.subject.params["stages"]
    monkeypatch.setattr(simt, "plan", lambda problem, facts, given: plan(problem, facts, {"stages": stages}))
    after = plan_point(request, Point(), [])
    assert (after.slot == before.slot, after.case == before.case) == (True, False)
    assert replace(after.inputs, variant=(), builds={}) == replace(before.inputs, variant=(), builds={})


@pytest.mark.parametrize(
    "word", ["kernel.compile_timeout_s=9", "verify.timeout_s=9", "operation=null", "instruments=[]"]
)
def test_a_limit_or_a_new_key_at_its_default_leaves_the_ids_alone(bed, word):
    plain, other = (plan_point(bed.request(*words), Point(), []) for words in ([], [word]))
    assert (other.slot, other.case) == (plain.slot, plain.case)
