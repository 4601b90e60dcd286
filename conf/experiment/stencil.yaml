# A __constant__ struct, and a check of the interior only.
problem: {rows: 200, cols: 333, rate: 0.2}

tensors:
  u: {dtype: f32, extent: [rows, cols]}
  next: {dtype: f32, extent: [rows, cols], role: output}

kernel:
  source: ../../kernels/examples/stencil.cu
  entry: stencil
  block: [32, 8]
  grid: ["ceil_div(cols - 2, 32)", "ceil_div(rows - 2, 8)"]
  args: [u, next, rows, cols]
  constants:
    weights: {struct: {centre: {f32: 1 - 4 * rate}, side: {f32: rate}}}

verify:
  expect:
    next: (1 - 4 * rate) * u[1:-1, 1:-1] + rate * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
  region:
    next: "1:-1, 1:-1"

timing:
  bytes: 2 * 4 * rows * cols
