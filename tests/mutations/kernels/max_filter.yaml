problem: {rows: 21, cols: 30}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows, cols], role: output}
kernel:
  source: max_filter.cu
  entry: max_filter
  params: {FORM: right}
  grid: ["ceil_div(cols, 8)", "ceil_div(rows, 8)"]
  block: [8, 8]
  args: [rows, cols, x, y]
verify: {function: "max_filter.py:max_filter"}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_edges_repeated
        - wrong_halo_left_unwritten
        - wrong_padded_with_zeros
