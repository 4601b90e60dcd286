problem: {rows: 32, columns: 64}
tensors:
  x: {dtype: f32, extent: [rows, columns]}
  staged: {dtype: f32, extent: [rows, columns], role: workspace}
  y: {dtype: f32, extent: [rows, columns], role: output}
kernel:
  source: hopper.cu
  entry: tma_by_value
  grid: [columns / 32, rows / 8]
  block: 32
  args: [{tensor_map: x, box: [32, 8]}, y, columns]
verify: {expect: {y: x}}
