import subprocess
import sys

import pytest
import yaml

import pipeline
from pipeline.cli import run
from pipeline.cli.main import SUBCOMMANDS, main


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_lists_commands_and_groups_without_loading_heavy_libraries():
    script = "import sys; from pipeline.cli.main import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "replay RESULTS.h5" in done.stdout and "gemm_sliced_k" in done.stdout
    assert not {"cuda", "hydra", "numpy", "h5py"} & set(done.stderr.split())


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_every_command_has_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert f"kernelbed {command}" in capsys.readouterr().out


def test_version_is_the_distributions(capsys):
    from importlib.metadata import version

    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"kernelbed {version('kernelbed')}\n" == f"kernelbed {pipeline.__version__}\n"


@pytest.mark.parametrize(("flags", "n"), [([], "${problem.m}"), (["--resolve"], 9)])
def test_cfg_prints_the_job_and_runs_nothing(flags, n, capsys, tmp_path):
    assert main(["problem.m=9", "--cfg", "job", "problem.n=${problem.m}", *flags]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["problem"]["n"] == n
    assert not list(tmp_path.iterdir())


def test_package_prints_one_part(capsys):
    assert main(["--cfg", "job", "-p", "tensors.C", "tensors=s8"]) == 0
    assert yaml.safe_load(capsys.readouterr().out) == {"dtype": "s32", "layout": "row_major"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("shwo", "Did you mean show?"),
        ("saxpy", "Did you mean experiment=saxpy?"),
        ("missing.yaml", "missing.yaml: no such file"),
        ("results.h5", "kernelbed show"),
        ("problem.m = 3", "no spaces"),
        ("--multirn", "Did you mean --multirun?"),
        ("--problem.m=3", "Config keys take no dashes"),
        ("--config-name=other", "--config-name: this flag of Hydra's is not supported"),
        ("--cfg hydra", "Use --cfg job"),
        ("--resolve", "needs --cfg job"),
        ("--config-dir nowhere", "is not a folder"),
        ("timing.mode='[red]x[/]'", "'[red]x[/]' is not one of its values"),
        ("-m tensors.A.dtype=f16,bf61", "Did you mean bf16?"),
        ("-m tensors.A.layout=row_major,colum_major", "Did you mean column_major?"),
    ],
)
def test_a_bad_command_exits_2_with_a_message_and_leaves_nothing(words, message, capsys, tmp_path):
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_ctrl_c_ends_without_a_traceback(monkeypatch, capsys):
    def interrupted(argv):
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "main", interrupted)
    assert (main([]), capsys.readouterr().err) == (130, "interrupted\n")


def test_a_closed_pipe_ends_without_a_traceback():
    command = [sys.executable, "-m", "pipeline", "--cfg", "job"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
