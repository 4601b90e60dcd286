problem: {n: 40, a: 3}

tensors:
  x: {dtype: s32, extent: [n], init: {kind: sequential}}
  y: {dtype: s32, extent: [n], role: output}

kernel:
  source: scale.cu
  entry: scale
  params: {BLOCK: 32, FAULT: 0, DELAY: 0, BROKEN: 0}
  defines: [BROKEN]
  block: BLOCK
  grid: ceil_div(n, BLOCK)
  args: [n, a, FAULT, DELAY, x, y]

verify:
  expect: {y: a * x}

timing: {enabled: false}
device: {kind: host}
