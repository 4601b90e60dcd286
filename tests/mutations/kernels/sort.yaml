problem: {rows: 4, cols: 100}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows, cols], role: output}
kernel: {source: sort.cu, entry: sort, params: {FORM: right}, grid: rows, block: 128, args: [cols, x, y]}
verify: {expect: {y: "sort(x, axis=1)"}}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_warp_barriers
        - wrong_finite_padding
        - wrong_warps_taken_to_be_in_step
