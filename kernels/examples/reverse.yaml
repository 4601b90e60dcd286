tensors:
  x: {dtype: f32, extent: [64]}
  y: {dtype: f32, extent: [64], role: output}
kernel: {source: reverse.cu, entry: reverse, grid: 1, block: 64, args: [x, y]}
verify:
  expect: {y: "x[::-1]"}
