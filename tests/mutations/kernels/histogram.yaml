problem: {n: 5000}
tensors:
  x: {dtype: u8, extent: [n]}
  counts: {dtype: s32, extent: [256], role: output, init: {value: 0}}
kernel: {source: histogram.cu, entry: histogram, params: {FORM: right}, grid: 3, block: 64, args: [n, x, counts]}
verify: {expect: {counts: "bincount(x, minlength=256)"}}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_one_add_for_equal_lanes
        - wrong_no_barrier_after_clearing
        - wrong_signed_bytes
        - wrong_plain_merge
