# Two launches, timed together, with a workspace between them and a grid from the SM count.
problem: {n: 1000003}

tensors:
  x: {dtype: f32, extent: [n]}
  partial: {dtype: f32, extent: [blocks], role: workspace}
  total: {dtype: f32, extent: [1], role: output}

kernel:
  source: ../../kernels/examples/reduction.cu
  params: {threads: 256, blocks: 2 * sm_count}
  defines: []  # these params shape the launch only, so every value shares one build
  launches:
    - {entry: sum_by_block, grid: blocks, block: threads, args: [x, n, partial]}
    - {entry: sum_by_block, grid: 1, block: threads, args: [partial, blocks, total]}

verify:
  expect:
    total: x.sum()

timing:
  bytes: 4 * n
