problem: {n: 300000}
tensors:
  x: {dtype: f32, extent: [n]}
  y: {dtype: f32, extent: [n], role: output}
kernel: {source: numerics.cu, entry: scan, params: {how: 0}, defines: [], grid: 1, block: 1, args: [how, n, x, y]}
verify: {expect: {y: cumsum(x)}}
