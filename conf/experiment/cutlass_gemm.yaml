# CUTLASS's device API, called through its launcher, against our GEMM and cuBLAS. It needs the extras nvcc and cutlass.
problem: {m: 4096, n: 4096, k: 4096}

tensors:
  A: {dtype: bf16, extent: [m, k]}
  B: {dtype: bf16, extent: [k, n], layout: column_major}
  D: {dtype: bf16, extent: [m, n], role: output}

kernel:
  source: ../../kernels/examples/cutlass_gemm.cu
  compiler: nvcc
  launcher: cutlass_gemm<tile_m, tile_n, cluster_m>
  params: {tile_m: 128, tile_n: 256, cluster_m: 2}
  options: [-DNDEBUG]  # an assert in the main loop would serialise its wgmmas
  args: [m, n, k, A, B, D, stream]

baselines:
  ours: {builtin: gemm}

verify:
  gemm: {a: A, b: B, d: D}
