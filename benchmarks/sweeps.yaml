# The space on which sweeps.py races Kernel Tuner: 423 variants.
problem: {m: 2048, n: 2048, k: 2048}

tensors:
  A: {dtype: f32, extent: [m, k]}
  B: {dtype: f32, extent: [k, n]}
  C: {dtype: f32, extent: [m, n], role: output}

kernel:
  source: ../kernels/benchmarks/tiled_sgemm.cu
  entry: tiled_sgemm
  params: {BM: 64, BN: 64, BK: 8, TM: 4, TN: 4}
  block: BM * BN / (TM * TN)
  grid: ["ceil_div(n, BN)", "ceil_div(m, BM)"]
  args: [m, n, k, A, B, C]

verify:
  gemm: {a: A, b: B, d: C}

# As Kernel Tuner times: seven launches straight after the checked one, with the L2 as that left it, one clock, no cuBLAS.
timing: {mode: warm, samples: 7, warmup: 0, baseline: false, kernel_time: false}

hydra:
  sweeper:
    params:
      kernel.params.BM: 32,64,128,256
      kernel.params.BN: 32,64,128,256
      kernel.params.BK: 4,8,16,32
      kernel.params.TM: 2,4,8
      kernel.params.TN: 2,4,8

sweep:
  constraints:
    - BM * BN >= 64 * TM * TN
    - BM * BN <= 1024 * TM * TN
    - (BM + BN) * BK * 4 <= 49152
