# Just past 2^31 elements.
problem: {rows: 175000, cols: 12288}
tensors:
  x: {dtype: bf16, extent: [rows, cols]}
  y: {dtype: bf16, extent: [rows, cols], role: output}
kernel: {source: references.cu, entry: negate, params: {BUG: 0}, block: 256, grid: rows, args: [cols, x, y]}
verify:
  expect: {y: -x}
