# A CUDA kernel against PyTorch and Triton. The size suits the host device; on a GPU, try problem.rows=4096.
problem: {rows: 32, cols: 4096, eps: 1e-6}

tensors:
  x: {dtype: "${kernel.params.T}", extent: [rows, cols]}
  weight: {dtype: "${kernel.params.T}", extent: [cols]}
  y: {dtype: "${kernel.params.T}", extent: [rows, cols], role: output}

kernel:
  source: ../../kernels/examples/rmsnorm.cu
  entry: rmsnorm<T, cols, threads>
  params: {T: __nv_bfloat16, threads: 256}  # T may be float or half too
  block: threads
  grid: rows
  args: [x, weight, y, eps]

baselines:
  eager: {python: "../../kernels/examples/rmsnorm.py:eager", arrays: torch}
  fused: {python: "../../kernels/examples/rmsnorm.py:fused", arrays: torch}
  compiled: {python: "../../kernels/examples/rmsnorm.py:compiled", arrays: torch}
  triton: {python: "../../kernels/examples/rmsnorm_triton.py:rmsnorm", arrays: torch, params: {warps: 8}}

verify:
  expect:
    y: x * rsqrt(mean(x * x, axis=1, keepdims=True) + eps) * weight

timing:
  bytes: sizeof(T) * (2 * rows + 1) * cols
