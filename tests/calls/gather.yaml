problem: {n: 20, scale: 3}
tensors:
  x: {dtype: f32, extent: [n + 4]}
  in: {dtype: f32, extent: [n]}
  weights: {dtype: f32, extent: [4]}
  sums: {dtype: f32, extent: [n], role: workspace, init: {kind: constant, value: 1.5}}
  counter: {dtype: s32, extent: [1], role: workspace, init: {kind: constant, value: 0}, persistent: true}
  y: {dtype: f32, extent: [n], role: output, init: {kind: constant, value: 0}}
kernel:
  source: kernels.cu
  entry: gather
  grid: 1
  block: 64
  args: [{struct: [{s32: n}, x + 4]}, {pointers: [in, in]}, sums, counter, y]
  constants: {table: weights, gain: {f32: scale}}
verify:
  expect: {y: "scale * x[4:] + in * weights[arange(n) % 4] + 1.5"}
timing: {enabled: false}
