problem: {n: 1001, scale: 0.0625, zero: 5}
tensors:
  x: {dtype: f16, extent: [n]}
  q: {dtype: s8, extent: [n], role: output}
kernel: {source: static_int8.cu, entry: static_int8, params: {FORM: right}, grid: "ceil_div(n, 256)", block: 64, args: [n, scale, zero, x, q]}
verify:
  expect:
    q: clip(rint(x / scale) + zero, -128, 127)
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_magic_number
        - wrong_clamped_before_the_zero_point
        - wrong_through_a_short
        - wrong_ties_away_from_zero
        - wrong_whole_vector_loaded_at_the_tail
