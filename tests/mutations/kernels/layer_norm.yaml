problem: {rows: 6, cols: 768, eps: 1e-5}
tensors:
  x: {dtype: f16, extent: [rows, cols]}
  gain: {dtype: f16, extent: [cols]}
  y: {dtype: f16, extent: [rows, cols], role: output}
kernel: {source: layer_norm.cu, entry: layer_norm, params: {FORM: right}, grid: rows, block: 128, args: [cols, eps, x, gain, y]}
verify:
  expect:
    y: (x - x.mean(axis=1, keepdims=True)) / sqrt(x.var(axis=1, keepdims=True) + eps) * gain
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_division
        - right_rounded_before_the_gain
        - wrong_buffer_reused_at_once
        - wrong_squares_in_f16
        - wrong_variance_from_raw_squares
        - wrong_eps_outside_the_root
