# A corner of sliced_k.yaml that needs few builds, for CI.
kernel: gemm_sliced_k
tensors: f16
timing: none
problem: {alpha: 2, beta: 1}

hydra:
  sweeper:
    params:
      kernel.params.op_class: simt, tensor_op, tensor_op
      kernel.params.slices:   2,    1,         4

      problem.m:        32,           67
      problem.n:        32,           35
      problem.k:        64,           131
      tensors.A.layout: row_major,    column_major
      tensors.B.layout: column_major, row_major

      init: uniform, sequential, identity

sweep:
  leaders: 0
  paired:
    - [kernel.params.op_class, kernel.params.slices]
    - [problem.m, problem.n, problem.k, tensors.A.layout, tensors.B.layout]
