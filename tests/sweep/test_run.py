from pathlib import Path

import h5py
import numpy as np
import pytest

from pipeline.cli.main import main
from pipeline.sweep.run import _claim_folder

TIMED = ("timing.enabled=true", "timing.samples=3", "timing.warmup=0")


def test_a_gemm_sweep_leaves_one_file_that_plain_h5py_reads(bed, device_kind):
    words = ["-m", "problem.m=64,100", "problem.k=32,72", "problem.n=16", "timing=none", f"device={device_kind}"]
    assert main(words) == 0
    [bed.path] = Path("outputs").glob("*/*/results.h5")
    assert [file.name for file in bed.path.parent.iterdir()] == ["results.h5"]
    sizes = list(zip(bed.column("problem.m"), bed.column("problem.k"), strict=True))
    assert sizes == [(64, 32), (64, 72), (100, 32), (100, 72)]
    assert bed.column("status") == ["passed"] * 4
    assert bed.column("tensors.D.dtype") == ["bf16"] * 4
    assert (bed.column("device")[0] == "host") == (device_kind == "host")
    with h5py.File(bed.path) as file:
        assert [file["cases"][case]["tensors/A"].shape for case in bed.column("case")] == sizes


def test_a_fault_costs_one_case(bed, device_kind, capsys):
    faults, broken = "0,0,1,0,2,0,4,3,0", "0,1,0,0,0,0,0,0,0"
    status = bed.sweep(
        f"kernel.params.FAULT={faults}",
        f"kernel.params.BROKEN={broken}",
        "problem.a=range(9)",
        "sweep.paired=[kernel.params.FAULT,kernel.params.BROKEN,problem.a]",
        "device.timeout_s=1.5",
        f"device={device_kind}",
    )
    assert status == 1
    assert bed.column("status") == [
        *("passed", "compile_error", "runtime_error", "passed", "timeout"),
        *("passed", "runtime_error", "incorrect", "passed"),
    ]
    messages = bed.column("message")
    assert "this variant does not compile" in messages[1]
    assert "illegal" in messages[2]
    assert "1.5 s" in messages[4]
    assert "timeout at" in capsys.readouterr().out


def test_a_failure_is_shown_once_for_each_cause(bed, capsys):
    assert bed.sweep("kernel.params.FAULT=3", "problem.n=range(20,70)") == 1
    output = capsys.readouterr().out
    assert output.count("incorrect at") == 1
    assert "50 incorrect, such as" in output


def test_a_sweep_can_stop_at_the_first_failure(bed, capsys):
    assert bed.sweep("problem.a=1,2", "kernel.params.FAULT=0,3", "sweep.stop_on_failure=true") == 1
    assert bed.column("status") == ["passed", "incorrect"]
    assert "2 not run" in capsys.readouterr().out


def test_constraints_duplicates_interpolation_and_names_decide_the_rows(bed, tmp_path):
    (tmp_path / "list.csv").write_text("name,n\n[red]small,5\nlarge,70\n")
    status = bed.sweep(
        "sweep.problems=list.csv",
        "kernel.params.BLOCK=32,64,32",
        "kernel.params.DELAY=${kernel.params.BLOCK}",
        "kernel.params.BROKEN=0,1",
        "init=auto,normal",
        "sweep.constraints=['not BROKEN','BLOCK <= max(n, 32)']",
    )
    assert status == 0
    columns = ("name", "init.choice", "kernel.params.BLOCK", "kernel.params.DELAY")
    assert list(zip(*map(bed.column, columns), strict=True)) == [
        *(("[red]small", init, 32, 32) for init in ("auto", "normal")),
        *(("large", init, block, block) for init in ("auto", "normal") for block in (32, 64)),
    ]
    with h5py.File(bed.path) as file:
        np.testing.assert_array_equal(file["cases"][bed.column("case")[0]]["tensors/y"], [0, 3, 6, 9, 12])


def test_a_config_error_of_some_cases_is_their_status(bed):
    assert bed.sweep("problem.a=2.5,2") == 0
    assert bed.column("status") == ["invalid_problem", "passed"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["problem.a=2.5"], "2.5"),
        (["problem.a=2.5,3.5"], "2.5"),
        (["problem.a=1,2", "sweep.constraints=['BLOK > 1']"], "Did you mean BLOCK"),
        (["problem.a=1,2", "sweep.constraints=['a > 2']"], "rule out every point"),
        (["output.resume=true"], "output.path"),
    ],
)
def test_a_config_error_of_every_case_is_a_bad_command_and_leaves_nothing(bed, capsys, words, message):
    assert main(["-m", str(bed.experiment), *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path.cwd().iterdir())


def test_a_sweep_in_which_nothing_ran_exits_1(bed):
    assert bed.sweep("kernel.params.BLOCK=2048,4096") == 1
    assert bed.column("status") == ["not_supported"] * 2


def test_runs_of_the_same_second_get_different_folders(tmp_path):
    assert [_claim_folder(tmp_path / "day" / "12-00-00").name for _ in range(2)] == ["12-00-00", "12-00-00-2"]


def test_the_winner_is_verified_timed_twice_and_runs_as_a_config(bed):
    delays = "kernel.params.DELAY=0,90000000,2000000,60000000"
    words = [delays, "kernel.params.FAULT=3,0,0,0", "sweep.paired=[kernel.params.DELAY,kernel.params.FAULT]"]
    assert bed.sweep(*words, *TIMED, "sweep.leaders=2") == 1
    assert np.isfinite(bed.column("first_time_ms")).tolist() == [False, False, True, True]
    [winner] = Path("results.winners").iterdir()
    winning_case, times = bed.column("case")[2], bed.column("time_ms")

    assert bed.sweep(*words, *TIMED, "sweep.leaders=2", "output.resume=true") == 1
    np.testing.assert_array_equal(bed.column("time_ms"), times)

    assert winning_case in winner.read_text()
    bed.path = Path("again.h5")
    assert main([str(winner), "output.path=again.h5"]) == 0
    assert bed.column("kernel.params.DELAY") == [2000000]


def test_a_dry_run_lists_the_cases_and_writes_nothing(bed, capsys):
    assert bed.sweep("--dry-run", "problem.a=range(4)", "sweep.constraints=['a != 2']") == 0
    *cases, total = capsys.readouterr().out.splitlines()
    assert cases == ["a=0", "a=1", "a=3"]
    assert total == "3 cases; 1 ruled out by sweep.constraints"
    assert not list(Path.cwd().iterdir())


def test_merge_makes_one_file_of_two_that_overlap(bed):
    for name, values in (("a.h5", "1,2"), ("b.h5", "2,3")):
        assert bed.sweep(f"problem.a={values}", f"output.path={name}") == 0
    assert main(["merge", "a.h5", "b.h5", "-o", str(bed.path)]) == 0
    assert bed.column("problem.a") == [1, 2, 3]
    assert main(["merge", "a.h5", "-o", "b.h5"]) == 2
