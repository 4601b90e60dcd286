problem: {a: 1}

tensors:
  x: {dtype: s32, extent: [32]}
  y: {dtype: s32, extent: [32], role: output}

kernel: {source: ../kernels/benchmarks/trivial.cu, entry: add, grid: 1, block: 32, args: [a, x, y]}

verify:
  expect: {y: x + a}

timing: {enabled: false}
output: {tensors: none}
