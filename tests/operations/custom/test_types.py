"""Types that are named as in C++, and masks and microscaled floats from fill to results file."""

import pytest

import pipeline
from pipeline.errors import Status

TWICE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
template <class T> __global__ void twice(const T* x, T* y) {
  extern __shared__ char staged[];
  T* mine = reinterpret_cast<T*>(staged) + threadIdx.x;
  *mine = x[threadIdx.x];
  y[threadIdx.x] = *mine + *mine;
}
"""
TYPED = """
tensors:
  x: {dtype: "${kernel.params.T}", extent: [32]}
  y: {dtype: "${kernel.params.T}", extent: [32], role: output}
kernel: {source: k.cu, entry: twice<T>, params: {T: float}, block: 32, grid: 1, args: [x, y],
         shared_memory: 32 * sizeof(T)}
verify: {expect: {y: 2 * x}, thorough: none}
timing: none
"""
SCALE = """
__global__ void scale(const unsigned char* x, const unsigned char* scales, const bool* keep, unsigned char* doubled,
                      float* y, unsigned char* is_large, int truth) {
  const float values[] = {0, 0.5f, 1, 1.5f, 2, 3, 4, 6};
  const int i = threadIdx.x, code = x[i / 2] >> i % 2 * 4 & 15;
  const float value = code & 8 ? -values[code & 7] : values[code];
  y[i] = keep[i] ? ldexpf(value, scales[i] - 127) : 0;
  doubled[i] = min(scales[i] + 1, 254);
  is_large[i] = value > 1 ? truth : 0;
}
"""
SCALED = """
problem: {truth: 1}
tensors:
  x: {dtype: e2m1, extent: [64]}
  scales: {dtype: e8m0, extent: [64]}
  keep: {dtype: bool, extent: [64]}
  doubled: {dtype: e8m0, extent: [64], role: output}
  y: {dtype: f32, extent: [64], role: output}
  is_large: {dtype: bool, extent: [64], role: output}
kernel: {source: k.cu, entry: scale, block: 64, grid: 1, args: [x, scales, keep, doubled, y, is_large, truth]}
verify: {expect: {y: "where(~keep, 0, x * scales)", doubled: 2 * scales, is_large: x > 1}}
timing: none
"""


@pytest.mark.parametrize(("name", "size"), [("half", 2), ("__nv_bfloat16", 2), ("int", 4), ("'unsigned char'", 1)])
def test_one_param_sets_a_template_argument_its_tensors_and_a_size(run_on, device, write, name, size):
    write(TWICE)
    outcome = run_on(device, f"kernel.params.T={name}", file=write(TYPED, "typed.yaml"))
    assert (outcome.status, outcome.metrics["shared_bytes"]) == (Status.PASSED, 32 * size)


def test_masks_and_microscaled_floats_are_checked_and_stored(device_kind, write, tmp_path):
    write(SCALE)
    words = [f"device={device_kind}", "problem.truth=1,2", f"output.path={tmp_path / 'results.h5'}"]
    with pipeline.run(write(SCALED, "scaled.yaml"), words, multirun=True) as results:
        right, wrong = results
        assert (right.row["status"], wrong.row["status"]) == ("passed", "incorrect"), right.row["message"]
        assert "expected 1, got 2" in wrong.row["message"]
        assert {*abs(right.tensors["x"])} <= {0, 0.5, 1, 1.5, 2, 3, 4, 6}
        assert {*right.tensors["scales"]} == {1, 2, 4}
        assert right.tensors["is_large"].tolist() == (right.tensors["x"] > 1).tolist()
