problem: {shift: 0.5, n: 256}
tensors:
  x: {dtype: f32, extent: [n]}
  y: {dtype: f32, extent: [n], role: output}
kernel: {source: rows.cu, entry: cosine_transform, grid: 1, block: n, args: [shift, x, y]}
verify: {function: "judges.py:cosine_transform"}
