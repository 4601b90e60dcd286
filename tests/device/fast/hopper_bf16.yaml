problem: {m: 520, n: 296, k: 328}
tensors:
  A: {dtype: bf16, extent: [m, k]}
  B: {dtype: bf16, extent: [k, n], layout: column_major}
  D: {dtype: bf16, extent: [m, n], role: output}
kernel:
  source: hopper_bf16.cu
  entry: gemm
  params: {A_MN: 0, B_MN: 0, CLUSTER: 2, GROUP: 8}
  grid: sm_count // CLUSTER * CLUSTER
  block: 384
  shared_memory: 4 * 49152 + 32768 + 64
  args:
    - {tensor_map: A, box: [64, 64 if A_MN else 128], swizzle: 128}
    - {tensor_map: B, box: [64, 64 if B_MN else 256 / CLUSTER], swizzle: 128}
    - {tensor_map: D, box: [64, 64], swizzle: 128}
    - m
    - n
    - k
verify:
  gemm: {a: A, b: B, d: D}
