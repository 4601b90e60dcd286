# A kernel taken, with no edit, from a whole program that has host headers, a launcher and a main.
problem: {m: 250, n: 777}

tensors:
  A: {dtype: f32, extent: [m, n]}
  x: {dtype: f32, extent: [n]}
  y: {dtype: f32, extent: [m], role: output}

kernel:
  source: ../../kernels/examples/program.cu
  entry: windowed_gemv<BM>
  params: {BM: 8}
  block: [32, BM]
  grid: ceil_div(m, BM)
  args: [m, n, A, x, y]

verify:
  expect:
    y: A @ (x * sin(pi * arange(n) / n)**2)

timing:
  bytes: 4 * m * n
