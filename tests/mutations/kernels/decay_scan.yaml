problem: {rows: 4, cols: 100}
tensors:
  dt: {dtype: f32, extent: [rows, cols]}
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows, cols], role: output}
kernel: {source: decay_scan.cu, entry: decay_scan, params: {FORM: right}, grid: rows, block: 32, args: [cols, dt, x, y]}
verify: {function: "decay_scan.py:states"}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_base_two
        - wrong_softplus_overflows
        - wrong_state_of_one_chunk_only
