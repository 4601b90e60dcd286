import shutil

import pytest

from pipeline.cli.main import main
from pipeline.resources import CONF

SHIPPED = ["saxpy", "transpose", "reduction", "softmax", "stencil", "spmv", "functor", "program"]
TIMED = {"timing.enabled": True, "timing.samples": 2, "timing.warmup": 0}


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_experiment_passes(run, name):
    outcome = run(CONF / "experiment" / f"{name}.yaml", TIMED)
    assert outcome.status == "passed", outcome.message
    assert not [warning for warning in outcome.warnings if warning.startswith("verify")]


@pytest.mark.parametrize("name", ["saxpy", "sgemm", "layernorm"])
def test_an_example_of_the_design_passes(run, shared, name):
    outcome = run(shared / "examples" / f"{name}.yaml", TIMED)
    assert outcome.status == "passed", outcome.message


def test_saxpy_with_a_minus_exits_1_and_shows_the_first_wrong_elements(device_kind, shared, tmp_path, capsys):
    shutil.copy(shared / "examples" / "saxpy.yaml", tmp_path)
    (tmp_path / "saxpy.cu").write_text((shared / "examples" / "saxpy.cu").read_text().replace("+ y[i]", "- y[i]"))
    assert main([str(tmp_path / "saxpy.yaml"), f"device={device_kind}", f"output.path={tmp_path / 'r.h5'}"]) == 1
    printed = "".join(capsys.readouterr())
    assert "incorrect" in printed
    assert "y[0]: expected" in printed


def test_new_writes_a_pair_that_passes_and_never_overwrites_it(run, tmp_path, capsys):
    target = tmp_path / "my kernels" / "soft-plus"
    assert main(["new", str(target)]) == 0
    assert run(target.with_suffix(".yaml")).status == "passed"

    target.with_suffix(".cu").unlink()
    assert main(["new", str(target)]) == 2
    assert "soft-plus.yaml exists" in capsys.readouterr().err
    assert not target.with_suffix(".cu").exists()


@pytest.mark.parametrize("name", ["3d", "a b", "", "café"])
def test_new_refuses_a_name_that_no_kernel_can_have(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert main(["new", name]) == 2
    assert not list(tmp_path.iterdir())
