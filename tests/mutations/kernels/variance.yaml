problem: {rows: 4, cols: 1100}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows], role: output}
kernel: {source: variance.cu, entry: variance, params: {FORM: right}, grid: rows, block: 32, args: [cols, x, y]}
verify:
  expect:
    y: x.var(axis=1, ddof=1)
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_two_passes
        - wrong_biased
        - wrong_counts_taken_as_equal
