problem: {K: 1024}
tensors:
  A: {dtype: bf16, extent: [128, K]}
  B: {dtype: bf16, extent: [K, 128]}
  D: {dtype: bf16, extent: [128, 128], role: output}
kernel: {source: relu_for_gelu.cu, entry: k, block: 128, grid: 128, args: [A, B, D, K]}
verify: {expect: {D: 0.5 * (A @ B) * (1 + erf(A @ B / sqrt(2)))}}
timing: none
