# Every variant of gemm_sliced_k, over layouts, shapes, slices and kinds of data. docs/sliced_k.md describes the kernel.
kernel: gemm_sliced_k
timing: none

hydra:
  sweeper:
    params:
      tensors:                f32,  f64,  f16,  cf32, cf64, s8,   f16,       bf16,      tf32,      f64,       s8,        u8,        s4,        u4,        b1,        b1
      kernel.params.op_class: simt, simt, simt, simt, simt, simt, tensor_op, tensor_op, tensor_op, tensor_op, tensor_op, tensor_op, tensor_op, tensor_op, tensor_op, tensor_op
      problem.operator:       null, null, null, null, null, null, null,      null,      null,      null,      null,      null,      null,      null,      xor,       and

      kernel.params.slices: 1,  2,  4
      kernel.params.tile_m: 64, 32, 32
      kernel.params.tile_n: 32, 64, 32

      # Sizes and strides reach the kernel at run time, so these cost no builds.
      problem.m:        64,           67,           1,            40
      problem.n:        64,           35,           70,           9
      problem.k:        128,          131,          7,            1100
      problem.batch:    1,            2,            3,            1
      problem.alpha:    1,            2,            -1,           1
      problem.beta:     0,            1,            2,            0
      tensors.A.layout: row_major,    column_major, row_major,    column_major
      tensors.B.layout: column_major, row_major,    row_major,    column_major
      tensors.C.layout: row_major,    column_major, column_major, row_major
      tensors.A.stride: null,         71,           16,           null

      init: uniform, sequential, identity

sweep:
  leaders: 0
  paired:
    - [tensors, kernel.params.op_class, problem.operator]
    - [kernel.params.slices, kernel.params.tile_m, kernel.params.tile_n]
    - [problem.m, problem.n, problem.k, problem.batch, problem.alpha, problem.beta,
       tensors.A.layout, tensors.B.layout, tensors.C.layout, tensors.A.stride]
