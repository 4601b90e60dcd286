problem: {m: 128, n: 192, k: 256}
tensors:
  A: {dtype: f16, extent: [m, k]}
  B: {dtype: f16, extent: [k, n], layout: column_major}
  D: {dtype: f32, extent: [m, n], role: output}
kernel:
  source: cute.cu
  entry: on_mma
  grid: [m / 64, n / 64]
  block: 128
  args: [A, B, D, n, k]
verify:
  gemm: {a: A, b: B, d: D}
