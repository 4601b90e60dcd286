problem: {error: 0}
tensors:
  x: {dtype: s64, extent: [32]}
  y: {dtype: s64, extent: [32], role: output}
kernel: {source: numerics.cu, entry: add_integers, grid: 1, block: 32, args: [error, x, y]}
verify: {expect: {y: x + 2**60}}
