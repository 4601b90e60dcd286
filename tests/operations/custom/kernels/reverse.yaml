problem: {n: 20000}
tensors:
  x: {dtype: s32, extent: [n], init: {kind: sequential}}
  y: {dtype: s32, extent: [n], role: output}
kernel:
  source: arguments.cu
  entry: reverse
  grid: resident(1, 3)
  block: auto
  shared_memory: 4 * n
  args: [x, y, n]
verify: {expect: {y: "x[::-1]"}}
