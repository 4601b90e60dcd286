problem: {n: 20003}
tensors:
  x: {dtype: f32, extent: [n]}
  block_sums: {dtype: f32, extent: [4], role: workspace}
  finished: {dtype: u32, extent: [1], role: workspace, init: {value: 0}}
  total: {dtype: f32, extent: [1], role: output}
kernel: {source: sum.cu, entry: sum, params: {FORM: right}, grid: 4, block: 128, args: [n, x, block_sums, finished, total]}
verify: {expect: {total: x.sum()}}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_shuffles
        - wrong_tail_dropped
        - wrong_no_fence
        - wrong_volatile_warp_tail
        - wrong_no_syncwarp_after_read
