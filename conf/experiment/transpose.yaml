# A template argument, a two-dimensional launch, and a result that must match to the bit.
problem: {rows: 300, cols: 517}

tensors:
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [cols, rows], role: output}

kernel:
  source: ../../kernels/examples/transpose.cu
  entry: transpose<TILE>
  params: {TILE: 32, block_rows: 8}
  block: [TILE, block_rows]
  grid: ["ceil_div(cols, TILE)", "ceil_div(rows, TILE)"]
  args: [x, y, rows, cols]

verify:
  expect:
    y: x.T
  tolerance:
    y: {atol: 0, rtol: 0}

timing:
  bytes: 2 * 4 * rows * cols
