#include "common.cuh"

KERNEL(race_between_blocks) {
  w[I] = x[I];                  // !
  flags[I] = w[THEIRS(256)] > 0;  // !
  y[I] = x[I];
}

__device__ float staging[512];

KERNEL(race_in_a_device_variable) {
  staging[T] = x[I];  // !
  y[I] = x[I];
}

KERNEL(right_compare_and_swap_loop) {
  for (unsigned seen = flags[0], assumed = ~seen; assumed != seen;) seen = atomicCAS(flags, assumed = seen, seen + T);
  y[I] = x[I];
}

KERNEL(race_atomics_of_too_narrow_a_scope) {
  atomicAdd_block(flags, 1);  // !
  y[I] = x[I];
}

__device__ void finish_in_the_last_block(float* y, const float* w, unsigned* flags) {
  __shared__ bool is_last;
  if (T == 0) is_last = atomicAdd(flags, 1) == gridDim.x - 1;
  __syncthreads();
  for (int at = T; at < 512 && is_last; at += 128) y[at] = w[at];
  if (T == 0 && is_last) flags[0] = 0;
}

KERNEL(right_last_block_after_one_fence) {
  w[I] = x[I];
  __syncthreads();
  if (T == 0) __threadfence();
  finish_in_the_last_block(y, w, flags);
}

KERNEL(right_last_block_after_a_fence_in_each_thread) {
  w[I] = x[I];
  __threadfence();
  __syncthreads();
  finish_in_the_last_block(y, w, flags);
}

KERNEL(race_last_block_with_no_fence) {
  w[I] = x[I];  // !
  __syncthreads();
  finish_in_the_last_block(y, w, flags);
}

KERNEL(race_last_block_with_a_fence_for_the_block) {
  w[I] = x[I];  // !
  __threadfence_block();
  __syncthreads();
  finish_in_the_last_block(y, w, flags);
}

KERNEL(race_last_block_with_no_barrier) {
  w[I] = x[I];  // !
  __threadfence();
  finish_in_the_last_block(y, w, flags);
}

KERNEL(right_spin_lock) {
  if (T % 16 == 0) {
    while (atomicCAS(flags, 0, 1)) {}
    __threadfence();
    ++flags[1];
    __threadfence();
    atomicExch(flags, 0);
  }
  y[I] = x[I];
}

KERNEL(warned_lock_with_no_fence) {
  if (T == 0) {
    while (atomicCAS(flags, 0, 1)) {}
    ++flags[1];  // !
    __threadfence();
    atomicExch(flags, 0);
  }
  y[I] = x[I];
}

KERNEL(right_lock_whose_data_bypasses_the_cache) {
  if (T == 0) {
    while (atomicCAS(flags, 0, 1)) {}
    flags[1] = __ldcg(flags + 1) + 1;
    __threadfence();
    atomicExch(flags, 0);
  }
  y[I] = x[I];
}

KERNEL(race_unlock_with_no_fence) {
  if (T == 0) {
    while (atomicCAS(flags, 0, 1)) {}
    __threadfence();
    ++flags[1];  // !
    atomicExch(flags, 0);
  }
  y[I] = x[I];
}

// Each block hands its part to the next.
__device__ void look_back(const float* x, float* y, const float* w, unsigned* flags) {
  for (unsigned ready = !blockIdx.x; T == 0 && !ready;)
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(ready) : "l"(flags + blockIdx.x - 1) : "memory");
  __syncthreads();
  if (blockIdx.x) y[I - 128] = w[I - 128];
  if (blockIdx.x == 3) y[I] = x[I];
}

KERNEL(right_look_back) {
  w[I] = x[I];
  __syncthreads();
  if (T == 0) asm volatile("st.release.gpu.u32 [%0], 1;" ::"l"(flags + blockIdx.x) : "memory");
  look_back(x, y, w, flags);
}

KERNEL(race_look_back_with_a_relaxed_flag) {
  w[I] = x[I];  // !
  __syncthreads();
  if (T == 0) asm volatile("st.relaxed.gpu.u32 [%0], 1;" ::"l"(flags + blockIdx.x) : "memory");
  look_back(x, y, w, flags);
}

KERNEL(warned_volatile_parts_with_no_fence) {
  __shared__ bool is_last;
  volatile float* parts = w;
  parts[I] = x[I];  // !
  __syncthreads();
  if (T == 0) is_last = atomicInc(flags, gridDim.x - 1) == gridDim.x - 1;
  __syncthreads();
  for (int at = T; at < 512 && is_last; at += 128) y[at] = parts[at];  // !
}

KERNEL(right_volatile_parts_after_a_fence) {
  __shared__ bool is_last;
  volatile float* parts = w;
  parts[I] = x[I];
  __threadfence();
  __syncthreads();
  if (T == 0) is_last = atomicInc(flags, gridDim.x - 1) == gridDim.x - 1;
  __syncthreads();
  for (int at = T; at < 512 && is_last; at += 128) y[at] = parts[at];
}
