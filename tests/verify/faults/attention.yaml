problem: {lost: 0, queries: 64, keys: 200}
tensors:
  s: {dtype: f16, extent: [queries, keys]}
  v: {dtype: f16, extent: [keys, 16]}
  y: {dtype: f32, extent: [queries, 16], role: output}
kernel: {source: rows.cu, entry: attention, grid: 1, block: queries, args: [lost, keys, s, v, y]}
verify: {expect: {y: "softmax(s, axis=1) @ v"}}
