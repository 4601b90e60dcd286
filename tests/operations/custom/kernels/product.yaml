problem: {m: 64, k: 4096, dtype: f32}
tensors:
  a: {dtype: "${problem.dtype}", extent: [m * k]}
  b: {dtype: "${problem.dtype}", extent: [k * m]}
  c: {dtype: "${problem.dtype}", extent: [m, m], role: output}
kernel:
  source: numerics.cu
  entry: product<T>
  params: {how: 0, T: "'float' if dtype == 'f32' else 'double'"}
  defines: []
  grid: m
  block: m
  args: [how, k, a, b, c]
