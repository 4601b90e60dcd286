problem: {length: 100}
tensors:
  q: {dtype: bf16, extent: [length, 8]}
  k: {dtype: bf16, extent: [length, 8]}
  v: {dtype: bf16, extent: [length, 8]}
  out: {dtype: bf16, extent: [length, 8], role: output}
kernel:
  source: attention.cu
  entry: attention
  params: {FORM: right}
  grid: ceil_div(length, 64)
  block: 64
  args: [length, q, k, v, out]
verify:
  expect:
    out: softmax(where(tri(length) > 0, q @ k.T / sqrt(8), -inf)) @ v
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_bf16_probabilities
        - wrong_tile_overwritten_early
        - wrong_values_past_the_end
        - wrong_finite_mask
