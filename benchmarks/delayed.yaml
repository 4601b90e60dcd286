problem: {n: 1000000, rounds: 0}
tensors:
  x: {dtype: f32, extent: n}
  y: {dtype: f32, extent: n, role: output}
kernel:
  source: ../kernels/benchmarks/delayed.cu
  entry: delayed
  params: {cycles: 0}
  defines: []
  grid: 2 * sm_count
  block: 512
  args: [x, y, n, rounds, cycles]
verify: none
output: {tensors: none}
