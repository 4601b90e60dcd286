problem: {n: 1000, habit: 0}
tensors:
  x: {dtype: f32, extent: [n]}
  y: {dtype: f32, extent: [n], role: output}
kernel:
  source: launchers.cu
  compiler: nvcc
  launcher: ops::twice(Habit, const int&, const float*, float*, cudaStream_t)
  args: [habit, n, x, y, stream]
verify: {expect: {y: 2 * x}, thorough: none}
timing: {samples: 3, warmup: 1}
