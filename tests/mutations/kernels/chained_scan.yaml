problem: {n: 200, tiles: "ceil_div(n, 32)"}
tensors:
  x: {dtype: f32, extent: [n]}
  y: {dtype: f32, extent: [n], role: output}
  tickets: {dtype: s32, extent: [1], role: workspace, init: {value: 0}}
  totals: {dtype: f32, extent: [tiles], role: workspace}
  flags: {dtype: u64, extent: [tiles], role: workspace, init: {value: 0}}
kernel: {source: chained_scan.cu, entry: chained_scan, params: {FORM: right}, grid: tiles, block: 32, args: [n, x, y, tickets, totals, flags]}
verify:
  expect: {y: cumsum(x)}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_acquire_and_release
        - right_total_inside_the_flag
        - wrong_fence_after_the_flag
        - wrong_fence_of_the_block
        - wrong_reader_has_no_fence
