problem: {rows: 16, cols: 128}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  q: {dtype: e4m3, extent: [rows, cols], role: output}
  scales: {dtype: f32, extent: [rows], role: output}
kernel: {source: fp8_scale.cu, entry: fp8_scale, params: {FORM: right}, grid: rows, block: 32, args: [cols, x, q, scales]}
verify:
  expect:
    scales: maximum(abs(x).max(axis=1), 1e-10) / 448
    q: x * 448 / maximum(abs(x).max(axis=1), 1e-10)[:, None]
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - wrong_no_magnitude
        - wrong_zero_scale
