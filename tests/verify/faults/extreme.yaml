problem: {how: 0, rows: 8, cols: 64}
tensors:
  x: {dtype: f32, extent: [rows, cols]}
  y: {dtype: f32, extent: [rows], role: output}
kernel: {source: rows.cu, entry: extreme, params: {UNUSED: 0}, defines: [], grid: 1, block: rows, args: [how, cols, x, y]}
verify: {expect: {y: "x.min(axis=1) if how == 3 else x.max(axis=1)"}}
timing: none
