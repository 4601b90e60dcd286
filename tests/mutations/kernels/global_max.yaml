problem: {n: 1001}
tensors:
  x: {dtype: f32, extent: [n]}
  top: {dtype: f32, extent: [1], role: output}
kernel:
  source: global_max.cu
  params: {FORM: right}
  launches:
    - {entry: clear, grid: 1, block: 1, args: [top]}
    - {entry: global_max, grid: 3, block: 64, args: [n, x, top]}
verify:
  expect: {top: "x.max().reshape(1)"}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_compare_and_swap
        - wrong_last_element_dropped
        - wrong_negative_bits_compared
        - wrong_swap_not_retried
