problem: {rows: 2, cols: 254}
tensors:
  taps: {dtype: f32, extent: [5]}
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows, cols], role: output}
kernel: {source: fir.cu, entry: fir, params: {FORM: right}, grid: rows, block: 64, args: [cols, taps, x, y]}
verify:
  expect:
    y: pad(x, ((0, 0), (0, 4)))[:, arange(cols)[:, None] + arange(5)] @ taps
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_one_barrier
        - right_zero_filled
        - wrong_barrier_before_the_wait
        - wrong_last_group_not_awaited
        - wrong_stage_released_by_the_warp
        - wrong_stale_tail
