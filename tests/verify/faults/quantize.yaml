problem: {bias: 0, rows: 256, cols: 256}
tensors:
  x: {dtype: f16, extent: [rows, cols]}
  y: {dtype: s8, extent: [rows, cols], role: output}
kernel: {source: rows.cu, entry: quantize, grid: 1, block: rows, args: [bias, cols, x, y]}
verify: {expect: {y: "rint(x / (abs(x).max(axis=1, keepdims=True) / 127))"}}
