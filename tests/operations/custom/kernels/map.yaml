problem: {n: 50000}
tensors:
  x: {dtype: f32, extent: [n]}
  w: {dtype: f32, extent: [n]}
  y: {dtype: f32, extent: [n], role: output}
kernel: {source: numerics.cu, entry: map, params: {how: 0}, defines: [], grid: 4, block: 64, args: [how, n, x, w, y]}
