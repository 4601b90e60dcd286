# kernelbed starter.yaml
# kernelbed -m starter.yaml kernel.params.BLOCK=64,128,256,512

problem:  # what is computed; expressions below can use these names
  n: 100003
  a: 2.5

tensors:  # role: input (the default), output, inout or workspace
  x: {dtype: f32, extent: [n]}
  y: {dtype: f32, extent: [n], role: output}

kernel:
  source: starter.cu
  entry: starter<BLOCK>  # a param named here is a template argument; any other is a macro
  params: {BLOCK: 256}  # how it is computed: the things to tune
  block: BLOCK
  grid: ceil_div(n, BLOCK)
  args: [n, a, x, y]  # scalars take the types of the kernel's parameters

verify:
  expect:
    y: a * x**2  # NumPy, over the tensors as they were before the launch

timing:
  bytes: 2 * 4 * n
