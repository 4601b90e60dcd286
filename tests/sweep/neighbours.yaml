problem: {n: 64}

tensors:
  x: {dtype: s32, extent: [n], init: {kind: sequential}}
  y: {dtype: s32, extent: [n], role: output}
  spare: {dtype: s32, extent: [1], role: workspace}

kernel:
  source: neighbours.cu
  entry: neighbours
  params: {RACES: 0}
  defines: [RACES]
  block: 64
  grid: n // 64
  args: [x, y, spare]

verify:
  expect: {y: "x + x[arange(n) ^ 32]"}

timing: {samples: 1}
