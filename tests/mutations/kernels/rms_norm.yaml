problem: {rows: 6, cols: 360, eps: 1e-5}
tensors:
  x: {dtype: bf16, extent: [rows, cols]}
  gain: {dtype: bf16, extent: [cols]}
  residual: {dtype: bf16, extent: [rows, cols], role: inout}
  y: {dtype: bf16, extent: [rows, cols], role: output}
kernel: {source: rms_norm.cu, entry: rms_norm, params: {FORM: right}, grid: rows, block: 96, args: [cols, eps, x, gain, residual, y]}
verify:
  expect:
    residual: x + residual
    y: (x + residual) * rsqrt(square(x + residual).mean(axis=1) + eps)[:, None] * gain
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_added_in_bf16
        - right_shared_atomics
        - wrong_absent_warp_summed
        - wrong_eps_as_a_floor
        - wrong_mean_over_padded_width
