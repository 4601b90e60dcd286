"""The code in a results file, from real runs."""

import shutil
from pathlib import Path

import h5py
import pytest

from pipeline.cli.main import main

SOURCE = """#include <cstdio>
__device__ float scaled(float value) { return FACTOR * value; }  // \x1b[31m
__global__ void scale(const float* x, float* y) {
  y[threadIdx.x] = scaled(x[threadIdx.x]);
}
__global__ void unused(int* flag) { atomicAdd(flag, 1); }
int main() { printf("host code"); }
"""
EXPERIMENT = """
device: host
problem: {n: 32}
tensors: {x: {dtype: f32, extent: 64}, y: {dtype: f32, extent: n, role: output}}
kernel: {source: scale.cu, entry: scale, grid: 1, block: n, args: [x, y], defines: {FACTOR: 3}}
verify: {expect: {y: "3 * x[:n]"}, thorough: none}
timing: {samples: 2}
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Their sources are gone."""
    folder, results = tmp_path_factory.mktemp("sources"), tmp_path_factory.mktemp("results")
    (folder / "scale.yaml").write_text(EXPERIMENT)
    texts = {"first": SOURCE, "commented": f"// A note\n{SOURCE}", "wrong": SOURCE.replace("* value", "+ value")}
    for name, text in texts.items():
        (folder / "scale.cu").write_text(text)
        main(["-m", str(folder / "scale.yaml"), "problem.n=32,64", f"output.path={results / name}.h5"])
    shutil.rmtree(folder)
    return {name: results / f"{name}.h5" for name in texts}


def test_machine_code_stands_among_its_source_lines(files, command):
    status, text = command("show", files["first"], "--where", "n=32", "--sass")
    lines = text.splitlines()
    multiplication = next(index for index, line in enumerate(lines) if "FMUL" in line)
    assert status == 0
    assert lines[multiplication - 1].startswith("// scale.cu:2 (from scale.cu:4): __device__ float scaled(")
    assert "unused" not in text and "\x1b" not in text


def test_the_source_is_what_the_compiler_saw_and_the_ptx_what_it_made(files, command):
    source, ptx = (command("show", files["first"], "--where", "n=32", flag)[1] for flag in ("--source", "--ptx"))
    assert "#define FACTOR 3" in source and "scaled(x[threadIdx.x])" in source and "host code" not in source
    assert ".entry _Z5scalePKfPf" in ptx and "0f40400000" in ptx  # 3.0f


def test_cases_share_their_code_and_plain_h5py_reads_it(files):
    with h5py.File(files["first"]) as file:
        assert sorted(each.attrs["dtype"] for each in file["code"].values()) == ["cubin", "ptx", "source"]
        for case in file["cases"].values():
            cubin = case["code/0:_Z5scalePKfPf/cubin"]
            assert cubin[:4].tobytes() == b"\x7fELF"
            assert cubin.id.get_storage_size() < cubin.size / 2


def test_compare_tells_a_changed_instruction_from_a_changed_comment(files, command):
    commented, wrong = (command("compare", files["first"], files[name])[1] for name in ("commented", "wrong"))
    assert "source changed" in commented and "the same machine code (2 cases)" in commented
    assert "machine code changed" not in commented
    assert "machine code changed (2 cases)" in wrong and "the same machine code" not in wrong


def test_code_survives_a_merge_with_a_file_that_has_none(files, command, tmp_path):
    old, merged = Path(__file__).with_name("data") / "version1.h5", tmp_path / "all.h5"
    assert command("merge", old, files["wrong"], "-o", merged)[0] == 0
    with h5py.File(files["wrong"]) as ours, h5py.File(old) as theirs:
        with_code, without = next(iter(ours["cases"])), next(iter(theirs["cases"]))
    assert "add.f32" in command("show", merged, "--case", with_code, "--ptx")[1]
    status, text = command("show", merged, "--case", without, "--ptx")
    assert status and "holds no code for case" in text


def test_code_is_shown_for_one_case_only(files, command):
    status, text = command("show", files["first"], "--sass")
    assert status and "2 are selected. Choose one with --case ID" in text
