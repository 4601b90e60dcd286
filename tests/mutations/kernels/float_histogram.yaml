problem: {n: 1500}
tensors:
  x: {dtype: f32, extent: [n]}
  counts: {dtype: s32, extent: [16], role: output, init: {value: 0}}
kernel: {source: float_histogram.cu, entry: float_histogram, params: {FORM: right}, grid: 2, block: 64, args: [n, x, counts]}
verify: {function: "float_histogram.py:counts"}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_ballots
        - wrong_atomic_of_the_block
        - wrong_byte_counters
        - wrong_truncated_toward_zero
        - wrong_upper_edge_left_out
