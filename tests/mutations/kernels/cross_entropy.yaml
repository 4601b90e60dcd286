problem: {rows: 12, cols: 150}
tensors:
  labels: {dtype: s32, extent: [rows], init: {kind: function, function: "cross_entropy.py:labels"}}
  logits: {dtype: f32, extent: [rows, cols], role: inout}
  loss: {dtype: f32, extent: [rows], role: output}
kernel: {source: cross_entropy.cu, entry: cross_entropy, params: {FORM: right}, grid: rows, block: 64, args: [cols, labels, logits, loss]}
verify:
  expect:
    loss: where(labels < 0, 0, logsumexp(logits) - logits[arange(rows), labels])
    logits: where(labels[:, None] < 0, 0, softmax(logits) - (arange(cols) == labels[:, None]))
hydra:
  sweeper:
    params:
      kernel.params.FORM:
        - right
        - right_online_fast_math
        - wrong_ignored_label_read
        - wrong_log_of_the_probability
        - wrong_logit_replaced_before_it_is_read
        - wrong_maximum_of_one_warp
