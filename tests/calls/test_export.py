"""An exported file is built by nvcc, and its launcher then runs as a kernel of its own."""

import re
import shlex
import subprocess
from dataclasses import replace

import pytest
import yaml

import kernelbed
from pipeline.cli.main import main
from pipeline.compiler.toolkit import nvcc
from pipeline.device.host.limits import host_facts
from pipeline.sweep.devices import limits_text, recorded_facts

SMALL = ("timing=none", "output.tensors=all", "verify.thorough=none")
HOPPER = ("kernel=gemm_hopper", "problem.m=60", "problem.n=50", "problem.k=3001", "kernel.params.schedule=stream_k")
CASES = {
    "every argument": ("gather.yaml",),
    "for_each": (None, "experiment=functor"),
    "hopper": (None, *HOPPER),
}
TENSOR = re.compile(r"^//   (\w+) +(\w+), (\w+), shape (\[.*\]), strides (\[.*\])", re.M)


def export(results, path):
    assert main(["export", str(results), "-o", str(path)]) == 0
    return path.read_text()


@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_recorded_outputs(results_of, device_kind, tmp_path, name):
    results = results_of(*CASES[name], *SMALL, device=device_kind)
    text = export(results, tmp_path / "my-kernel.cu")
    tensors = {
        tensor: {"role": role, "dtype": dtype, "extent": shape, "layout": "strided", "stride": strides}
        for tensor, role, dtype, shape, strides in TENSOR.findall(text)
    }
    given = list(tensors)
    if size := re.search(r"my_kernel_workspace_bytes = (\d+)", text):
        tensors["workspace"] = {"dtype": "u8", "extent": [int(size[1])], "role": "workspace"}
    kernel = {
        "source": "my-kernel.cu",
        "compiler": "nvcc",
        "launcher": "my_kernel_launch",
        "args": [*tensors, "stream"],
    }
    (tmp_path / "again.yaml").write_text(yaml.dump({"tensors": tensors, "kernel": kernel}))
    with kernelbed.open_results(results) as recorded:
        (case,) = recorded
        inputs = {tensor: case.tensors[tensor] for tensor in given if tensors[tensor]["role"] == "input"}
        words = [*SMALL, f"device={device_kind}", f"output.path={tmp_path}/again.h5"]
        with kernelbed.run(tmp_path / "again.yaml", words, inputs=inputs) as replayed:
            (again,) = replayed
            assert again.status == "not_verified", again.message
            assert len(given) > len(inputs)
            assert {each: again.checksums[each] for each in given} == {each: case.checksums[each] for each in given}


def test_two_built_ins_build_by_their_own_command_and_share_no_symbol(results_of, tmp_path):
    defined = []
    for name in ("first", "second"):
        text = export(results_of(*CASES["hopper"], *SMALL), tmp_path / f"{name}.cu")
        command = shlex.split(re.search(r"^//   nvcc (.*)", text, re.M)[1])
        subprocess.run([nvcc(), *command], cwd=tmp_path, check=True, capture_output=True)
        listing = subprocess.check_output(["nm", "-Pg", "--defined-only", tmp_path / f"{name}.o"], text=True)
        defined.append({line.split()[0] for line in listing.splitlines() if line.split()[1] not in "WV"})
    assert "first_launch" in defined[0]
    assert not defined[0] & defined[1]


SOURCE = """#include <torch/extension.h>
#include <cuda_fp16.h>
#ifdef NEVER
#include "shape.cuh"
#endif
#include "shape.cuh"
#include "shape.cuh"
#define T 7
__global__ void launch(float* stream) { stream[threadIdx.x] = Shape().value + __half2float(__float2half(T)); }
int main() { return torch::zeros(1).size(0); }
"""


def test_headers_are_inlined_host_code_is_left_out_and_no_name_clashes(write, tmp_path, capsys):
    write(SOURCE)
    write("#pragma once\nstruct Shape { int value = 1; };\n", "shape.cuh")
    experiment = write(
        "tensors: {stream: {dtype: f32, extent: [4], role: output}}\n"
        "kernel: {source: k.cu, entry: launch, params: {T: 2}, grid: 1, block: 4, args: [stream],\n"
        '  name: "a\\\\\\n#error"}\n'
        "verify: {expect: {stream: 3}}\n",
        "k.yaml",
    )
    kernelbed.run(experiment, [*SMALL, f"output.path={tmp_path}/r.h5"]).close()
    text = export(tmp_path / "r.h5", tmp_path / "out.cu")
    assert "torch" not in text
    assert "#define T 7" not in text
    assert "out_launch(float* stream_, cudaStream_t stream)" in capsys.readouterr().out


def test_a_source_that_only_nvrtc_takes_is_written_and_reported(write, tmp_path, capsys):
    write("float one() { return 1; }\n__global__ void k(float* y) { *y = one(); }\n")
    experiment = write(
        "tensors: {y: {dtype: f32, extent: [1], role: output}}\n"
        "kernel: {source: k.cu, entry: k, grid: 1, block: 1, args: [y]}\n",
        "k.yaml",
    )
    kernelbed.run(experiment, [*SMALL, f"output.path={tmp_path}/r.h5"]).close()
    assert main(["export", f"{tmp_path}/r.h5", "-o", f"{tmp_path}/out.cu"]) == 1
    printed = capsys.readouterr().out
    assert "This case was not verified" in printed
    assert "nvcc refuses it" in printed


def test_what_cannot_be_exported_is_refused_and_no_source_is_lost(results_of, write, tmp_path, capsys):
    results = str(results_of("twice.yaml", "problem.n=96", "kernel.params.BLOCK=32,64"))
    with kernelbed.open_results(results) as cases:
        passed, incorrect = (case.id for case in cases)
    own = write("mine")
    for words, message in (
        (["-o", f"{tmp_path}/new.cu"], "holds one case, and 2 are selected"),
        (["--case", incorrect, "-o", f"{tmp_path}/new.cu"], "is incorrect. Choose one that passed"),
        (["--case", passed, "-o", str(own)], "is no earlier export"),
    ):
        assert main(["export", results, *words]) == 2
        assert message in capsys.readouterr().err
    assert own.read_text() == "mine"
    assert not (tmp_path / "new.cu").exists()


def test_a_gpus_case_is_planned_from_the_file_with_no_gpu():
    gpu = replace(
        host_facts("sm_89"), kind="cuda", name="Ada", sm_count=128, l2_bytes=72 << 20, max_threads_per_sm=1536
    )
    assert recorded_facts({"device": "Ada", "arch": "sm_89", "limits": limits_text(gpu)}) == gpu
    with pytest.raises(kernelbed.KernelbedError, match="does not hold the limits of its Ada"):
        recorded_facts({"device": "Ada", "arch": "sm_89"})
