# The kernels on which the host's counters are held to a GPU's. Sweep kernel.entry.
problem: {blocks: 64}
tensors:
  x: {dtype: f32, extent: 1024 * blocks, init: {kind: uniform, min: -1, max: 1}}
  y: {dtype: f32, extent: 1024 * blocks, role: inout}
kernel: {source: ../kernels/benchmarks/textbook.cu, entry: transpose, grid: blocks, block: 256, args: [x, y]}
verify: none
timing: none
profile: counters
output: {tensors: none}
