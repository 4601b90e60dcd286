# A small flash attention against PyTorch's. On a GPU, try problem.heads=16 problem.length=1024.
problem: {heads: 2, length: 150, dim: 64, causal: true}

tensors:
  q: {dtype: f16, extent: [heads, length, dim]}
  k: {dtype: f16, extent: [heads, length, dim]}
  v: {dtype: f16, extent: [heads, length, dim]}
  o: {dtype: f16, extent: [heads, length, dim], role: output}

kernel:
  source: ../../kernels/examples/attention.cu
  entry: attention<dim, causal>
  block: 128
  grid: [heads, "ceil_div(length, 64)"]
  shared_memory: 4 * 64 * (dim + 8) * sizeof(half)
  args: [q, k, v, o, length]

baselines:
  sdpa: {python: "../../kernels/examples/attention.py:sdpa", arrays: torch}

verify:
  expect:
    o: softmax(q @ k.mT / sqrt(dim) + (log(tri(length)) if causal else 0)) @ v

timing:
  flops: heads * length**2 * dim * (2 if causal else 4)
