problem: {rows: 16, cols: 500}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  q: {dtype: u8, extent: [rows, cols], role: output}
  scales: {dtype: f32, extent: [rows], role: output}
kernel: {source: quantize.cu, entry: quantize, params: {FORM: right}, grid: rows, block: 32, args: [cols, x, q, scales]}
verify:
  expect:
    scales: maximum(x.max(axis=1) - x.min(axis=1), 1e-6) / 255
    q: rint((x - x.min(axis=1)[:, None]) * 255 / maximum(x.max(axis=1) - x.min(axis=1), 1e-6)[:, None])
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_reciprocal
        - wrong_greatest_starts_at_zero
        - wrong_truncated
