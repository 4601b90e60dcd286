problem: {n: 64}
tensors:
  x: {dtype: "${kernel.params.T}", extent: [n]}
  y: {dtype: "${kernel.params.T}", extent: [n], role: output}
  variant: {dtype: s32, extent: [1], role: output}
kernel:
  source: kernels.cu
  entry: twice<T, BLOCK>
  params: {T: float, BLOCK: 32}
  grid: n // BLOCK
  block: BLOCK
  args: [x, y, variant]
verify:
  expect: {y: 2 * x, variant: BLOCK}
timing: {samples: 3}
