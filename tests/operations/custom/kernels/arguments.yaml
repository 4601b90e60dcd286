tensors:
  a: {dtype: f32, extent: [16]}
  b: {dtype: f32, extent: [8]}
  y: {dtype: f32, extent: [2, 8], layout: column_major, stride: 5, role: output}
kernel:
  source: arguments.cu
  entry: gather
  grid: 2
  block: 8
  args:
    - pointers: [b, a + 3, null]
    - struct: []
    - struct: {sign: {s8: -1}, values: a, shift: {s16: 300}, weights: {f64: [0.5, 1 / 4]}}
    - null
    - a + 2 * 4
    - y
  constants: {table: b, offsets: {s32: [2, 7]}, bias: {f32: 0.125}}
verify:
  expect:
    y: stack([b, a[3:11]]) - outer([0.5, 0.25], a[:8]) + 300 + outer([2, 7], b) + 0.125 + a[8:]
