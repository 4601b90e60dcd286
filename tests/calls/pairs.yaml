problem: {rows: 3, n: 4, ld: 8}
tensors:
  x: {dtype: f32, extent: [rows, 2 * n], stride: "max(ld, 2 * n)"}
  y: {dtype: f32, extent: [rows * n], role: output}
kernel: {source: kernels.cu, entry: pairs, grid: rows, block: 1, args: [x, "max(ld, 2 * n)", n, y]}
verify:
  expect: {y: "(x[:, ::2] + x[:, 1::2]).reshape(-1)"}
timing: {enabled: false}
