problem: {sequences: 6, window: 48, cap: 30}
tensors:
  lengths: {dtype: s32, extent: [sequences], init: {kind: integers, min: 1, max: 96}}
  q: {dtype: f16, extent: [sequences, 32]}
  k: {dtype: f16, extent: [sequences, 96, 32]}
  v: {dtype: f16, extent: [sequences, 96, 32]}
  partial: {dtype: f32, extent: [sequences, 3, 32], role: workspace}
  log_sums: {dtype: f32, extent: [sequences, 3], role: workspace}
  y: {dtype: f16, extent: [sequences, 32], role: output}
kernel:
  source: split_decode.cu
  params: {FORM: right}
  launches:
    - {entry: attend, grid: [sequences, 3], block: 32, args: [window, cap, lengths, q, k, v, partial, log_sums]}
    - {entry: merge, grid: sequences, block: 32, args: [partial, log_sums, y]}
verify: {function: "split_decode.py:attention"}
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_empty_splits_skipped
        - right_f16_weights
        - right_tanh_from_exp
        - wrong_empty_split_unwritten
        - wrong_mask_before_the_cap
        - wrong_tanh_overflows
        - wrong_window_one_too_wide
