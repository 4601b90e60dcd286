# Every check is left at its default.
problem: {m: 12, n: 136, k: 150, groups: 4, alpha: 2, function: 0, input: e4m3, output: bf16, halves: 1}

tensors:
  A: {dtype: "${problem.input}", extent: [m, k]}
  B: {dtype: "${problem.input}", extent: [k, n], batch: groups}
  sa: {dtype: f32, extent: [m, "ceil_div(k, 128)"]}
  sb: {dtype: f32, extent: ["ceil_div(k, 128)", "ceil_div(n, 128)"], batch: groups}
  shift: {dtype: f32, extent: n}
  ends: {dtype: s32, extent: groups}
  D: {dtype: "${problem.output}", extent: [m, n // halves], role: output}

kernel:
  source: fused_gemm.cu
  entry: gemm<kb::${problem.input}, kb::${problem.output}>
  params: {bug: 0}
  defines: []
  block: 32
  grid: ["ceil_div(n, 32)", m]
  args: [bug, function, halves - 1, m, n, k, groups, alpha, A, B, sa, sb, shift, ends, D]

verify:
  gemm: {a: A, b: B, d: D, a_scale: sa, b_scale: sb, bias: shift, offsets: ends}
