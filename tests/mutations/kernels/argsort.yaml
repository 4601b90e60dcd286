problem: {rows: 4, cols: 50}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  order: {dtype: s32, extent: [rows, cols], role: output}
kernel: {source: argsort.cu, entry: argsort, params: {FORM: right}, grid: rows, block: 64, args: [cols, x, order]}
verify: {function: "argsort.py:order"}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_integer_keys
        - wrong_index_in_the_low_bits
        - wrong_ties_share_a_place
        - wrong_zeros_ordered_by_sign
