problem: {rows: 8, cols: 333}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows, cols], role: output}
kernel: {source: softmax.cu, entry: softmax, params: {FORM: right}, grid: rows, block: 32, args: [cols, x, y]}
verify: {expect: {y: softmax(x)}}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_base_two
        - wrong_masked_start
        - wrong_maximum_starts_at_flt_min
