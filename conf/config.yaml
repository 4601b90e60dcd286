# The default job: one GEMM, D = alpha * A @ B + beta * C. docs/config.md lists every key.
defaults:
  - _self_
  - device: auto  # auto, cuda, host
  - tensors: bf16  # the types of A, B and C: bf16, f16, e4m3, s8, tf32, f32, f64, ...
  - init: auto  # auto, integers, uniform, normal, sequential, identity, constant, none
  - kernel: gemm  # gemm, gemm_simt, gemm_sliced_k, gemm_multistage, gemm_hopper, gemm_sparse, gemv, cublas
  - verify: auto  # auto, device, host, cublas, all, none
  - timing: cold  # cold, warm, sustained, once, none
  - profile: none  # none, counters, energy, all

seed: 2019  # with a tensor's name and an index, it decides every random value

problem:
  m: 512  # rows of A, C and D
  n: 512  # columns of B, C and D
  k: 512  # columns of A, rows of B
  alpha: 1  # scales the product
  beta: 0  # scales C; with 0, C is never read
  batch: 1  # independent GEMMs in one launch
  accumulator: null  # null: f32, or f64 or s32 as the inputs need
  operator: null  # multiply; xor or and for b1
  fast_accumulation: false  # fp8: leave the whole sum in the tensor core

tensors:
  A: {layout: row_major}  # m x k
  B: {layout: column_major}  # k x n
  C: {layout: row_major}  # m x n; D follows C unless it is set

init:
  provider: device  # where values are made, device or host; both give the same bits

output:
  path: null  # null: outputs/<date>/<time>/results.h5; never overwritten
  tensors: auto  # which to store: auto (small ones, and a failed case's), all, none
  resume: false  # continue the file at output.path

stages:  # the worker's steps, each a function of one case
  - _target_: pipeline.stages.allocate.allocate  # memory for every tensor
  - _target_: pipeline.stages.passes.run_passes  # initialize, launch, verify
  - _target_: pipeline.stages.time.time_kernel  # sample until the median is steady
  - _target_: pipeline.stages.recheck.recheck  # check what the last timed launch wrote
  - _target_: pipeline.stages.store.store  # checksums and tensors for the results file
