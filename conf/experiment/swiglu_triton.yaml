# A Triton kernel, tuned by a sweep in which every variant is verified. It needs a GPU.
problem: {n: 512 * 14336}

tensors:
  gate: {dtype: bf16, extent: [n]}
  up: {dtype: bf16, extent: [n]}
  y: {dtype: bf16, extent: [n], role: output}

kernel:
  python: ../../kernels/examples/swiglu_triton.py:swiglu
  arrays: torch
  params: {block: 1024, warps: 4}

baselines:
  eager: {python: "../../kernels/examples/swiglu.py:eager", arrays: torch}

verify:
  function: ../../kernels/examples/swiglu.py:eager  # in float64, on the GPU
  arrays: torch

timing:
  bytes: 3 * sizeof(bf16) * n

hydra:
  sweeper:
    params:
      kernel.params.block: 256, 1024, 4096
      kernel.params.warps: 2, 4, 8
