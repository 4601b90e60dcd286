# Every check is left at its default.
problem: {m: 20, n: 19, k: 75, batch: 1, padding: 3, alpha: 1.3, beta: 0.5, input: f32, output: f32}

tensors:
  A: {dtype: "${problem.input}", extent: [m, k], batch: batch}
  B: {dtype: "${problem.input}", extent: [k, n], batch: batch, layout: column_major}
  C: {dtype: "${problem.output}", extent: [m, n], batch: batch, stride: n + padding}
  D: {dtype: "${problem.output}", extent: [m, n], batch: batch, stride: n + padding, role: output}

kernel:
  source: gemm.cu
  entry: gemm<kb::${problem.input}, Sum, kb::${problem.output}>
  params: {bug: 0, Sum: float}
  defines: []
  block: [8, 8]
  grid: ["ceil_div(n, 8)", "ceil_div(m, 8)", batch]
  args: [bug, m, n, k, n + padding, alpha, A, B, beta, C, D]
  constants: {launches: {s32: 0}}

verify:
  gemm: {a: A, b: B, c: C, d: D}
