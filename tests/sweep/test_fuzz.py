import shlex
from pathlib import Path

import pytest

from pipeline.cli.main import main
from pipeline.results.reader import open_results

SOURCE = """
__global__ void copy(int how, int rows, int cols, const int* x, int* y) {
  int end = how == 1 ? cols / 4 * 4 : how == 2 ? min(cols, BLOCK * ITEMS) : how == 3 && rows > 2 ? min(cols, 21) : cols;
  for (int c = threadIdx.x; c < end; c += BLOCK) y[blockIdx.x * cols + c] = x[blockIdx.x * cols + c];
}
"""
EXPERIMENT = """
problem: {how: 0, rows: 2, cols: 16}
tensors:
  x: {dtype: s32, extent: [rows, cols], init: sequential}
  y: {dtype: s32, extent: [rows, cols], role: output}
kernel:
  {source: copy.cu, entry: copy, params: {BLOCK: 48, ITEMS: 3}, grid: rows, block: BLOCK, args: [how, rows, cols, x, y]}
verify: {expect: {y: x}, thorough: none}
device: host
"""


@pytest.fixture
def fuzz(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("copy.cu").write_text(SOURCE)
    Path("my copy.yaml").write_text(EXPERIMENT)

    def run(*words, path="fuzz.h5"):
        status = main(["fuzz", "my copy.yaml", f"output.path={path}", *words])
        with open_results(path) as results:
            sizes = [(case.row["problem.rows"], case.row["problem.cols"]) for case in results]
        return status, sizes, shlex.split(capsys.readouterr().out.splitlines()[-1])

    return run


@pytest.mark.parametrize(("how", "rows", "cols"), [(1, 1, 1), (2, 1, 145), (3, 3, 22)])
def test_a_failure_is_shrunk_to_the_smallest_and_its_command_fails(fuzz, how, rows, cols):
    assert main(["my copy.yaml", f"problem.how={how}", "timing=none"]) == 0
    status, _, command = fuzz(f"problem.how={how}", "--cases", "40")
    assert (status, command[-2:]) == (1, [f"problem.rows={rows}", f"problem.cols={cols}"])
    assert main(command[1:]) == 1


def test_a_right_kernel_meets_one_primes_and_both_sides_of_each_tile(fuzz):
    status, sizes, _ = fuzz("problem.rows=3")
    assert (status, {rows for rows, _ in sizes}) == (0, {3})
    assert {1, 2, 13, 31, 33, 47, 48, 49, 143, 145} <= {cols for _, cols in sizes}


@pytest.mark.parametrize(
    "constraint", ["cols % 4 == 0 and rows % 3 == 2", "rows * 8 == cols or rows == cols and rows % 4 == 0"]
)
def test_it_keeps_to_the_constraints(fuzz, constraint):
    status, sizes, _ = fuzz("problem.how=1", f"sweep.constraints=['{constraint}']", "--cases", "8")
    assert (status, len(sizes) > 3) == (0, True)
    assert all(eval(constraint, {"rows": rows, "cols": cols}) for rows, cols in sizes)


def test_the_seed_decides_the_sizes(fuzz):
    first, again, other = (fuzz(f"seed={seed}", "--cases=6", path=f"{at}.h5")[1] for at, seed in enumerate((1, 1, 2)))
    assert first == again != other


@pytest.mark.parametrize(
    ("word", "message"),
    [("sweep.constraints=['rows > 9']", "sweep.constraints: fuzzing starts from"), ("--cases=0", "--cases: 0")],
)
def test_a_run_that_cannot_start_says_why(fuzz, capsys, word, message):
    assert main(["fuzz", "my copy.yaml", word]) == 2
    assert message in capsys.readouterr().err
