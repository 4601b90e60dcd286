problem: {rows: 5, cols: 700}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows, cols], role: output}
kernel: {source: scan.cu, entry: scan, params: {FORM: right}, grid: rows, block: 128, args: [cols, x, y]}
verify: {expect: {y: "cumsum(x, axis=1)"}}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_in_place
        - wrong_carry_overwritten_early
        - wrong_in_place_with_one_barrier
        - wrong_unguarded_load
