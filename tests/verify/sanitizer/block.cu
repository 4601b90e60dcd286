#include "common.cuh"

KERNEL(right_barrier) {
  __shared__ float s[128];
  s[T] = x[THEIRS(64)];
  __syncthreads();
  y[I] = s[PARTNER(64)];
}

KERNEL(race_tile_overwritten_while_it_is_read) {
  __shared__ float s[128];
  s[T] = x[THEIRS(64)];
  __syncthreads();
  y[I] = s[PARTNER(64)];  // !
  s[T] = x[I];            // !
  __syncthreads();
  w[I] = s[PARTNER(1)];
}

KERNEL(race_one_writer_after_many_readers) {
  __shared__ float total;
  if (T == 0) total = 0;
  __syncthreads();
  y[I] = x[I] + total;  // !
  __syncwarp();
  if (T == 127) total = x[I];  // !
  __syncthreads();
  w[I] = total;
}

KERNEL(right_syncwarp) {
  __shared__ float s[128];
  s[T] = x[THEIRS(16)];
  __syncwarp();
  y[I] = s[PARTNER(16)];
}

KERNEL(race_syncwarp_between_warps) {
  __shared__ float s[128];
  s[T] = x[THEIRS(32)];  // !
  __syncwarp();
  y[I] = s[PARTNER(32)];  // !
}

KERNEL(race_syncwarp_of_half_the_lanes) {
  __shared__ float s[128];
  s[T] = x[THEIRS(16)];  // !
  __syncwarp(T & 16 ? 0xffff0000 : 0xffff);
  y[I] = s[PARTNER(16)];  // !
}

KERNEL(race_shuffle_in_place_of_syncwarp) {
  __shared__ float s[128];
  s[T] = x[THEIRS(1)];  // !
  w[I] = __shfl_xor_sync(~0u, x[I], 1);
  y[I] = s[PARTNER(1)];  // !
}

KERNEL(race_fence_in_place_of_syncwarp) {
  __shared__ float s[128];
  s[T] = x[THEIRS(1)];  // !
  __threadfence_block();
  y[I] = s[PARTNER(1)];  // !
}

KERNEL(right_write_after_a_shuffle_of_what_was_read) {
  __shared__ float s[128];
  s[T] = x[I];
  __syncwarp();
  s[T] = -__shfl_xor_sync(~0u, s[PARTNER(1)], 1);
  __syncwarp();
  y[THEIRS(2)] = -s[PARTNER(2)];
}

KERNEL(warned_volatile_lanes_in_step) {
  __shared__ volatile float s[128];
  s[T] = x[THEIRS(1)];   // !
  y[I] = s[PARTNER(1)];  // !
}

KERNEL(right_writes_of_one_value) {
  __shared__ float s[2];
  s[blockIdx.x % 2] = x[0];
  asm volatile("" ::: "memory");
  w[0] = x[0];
  y[I] = s[blockIdx.x % 2] == x[0] ? x[I] : 0;
}

KERNEL(race_lanes_write_different_values) {
  w[I / 2] = x[I];  // !
  y[I] = x[I];
}

KERNEL(race_a_warp_agrees_but_nothing_waits_for_it) {
  __shared__ float s[4];
  s[T / 32] = x[T / 32];            // !
  w[I] = s[T / 32 - (T >= 32)];     // !
  y[I] = x[I];
}

KERNEL(right_neighbours_share_a_word) {
  __shared__ alignas(16) unsigned char s[4][128];
  for (int part = 0; part < 4; ++part) s[part][T] = __float_as_uint(x[I]) >> 8 * part;
  __syncthreads();
  unsigned bits = 0;
  for (int part = 0; part < 4; ++part) bits |= (reinterpret_cast<unsigned*>(s[part])[T / 4] >> T % 4 * 8 & 255) << 8 * part;
  y[I] = __uint_as_float(bits);
}

KERNEL(race_a_byte_of_a_vector) {
  __shared__ uint4 s[128];
  s[T] = {T, T, T, T};                                                 // !
  w[I] = reinterpret_cast<unsigned char*>(s)[(T - (T >= 32) * 32) * 16 + 13];  // !
  y[I] = x[I];
}

KERNEL(right_writers_exit_before_the_barrier) {
  __shared__ float s[64];
  if (T >= 64) return void(s[T - 64] = x[I]);
  __syncthreads();
  y[I] = x[I], y[I + 64] = s[T];
}

KERNEL(right_named_barriers_in_pairs) {
  __shared__ float s[128];
  s[T] = x[THEIRS(32)];
  asm volatile("bar.sync %0, 64;" ::"r"(1 + T / 64) : "memory");
  y[I] = s[PARTNER(32)];
}

KERNEL(race_named_barrier_of_the_wrong_pair) {
  __shared__ float s[128];
  s[T] = x[THEIRS(64)];  // !
  asm volatile("bar.sync %0, 64;" ::"r"(1 + T / 64) : "memory");
  y[I] = s[PARTNER(64)];  // !
}

KERNEL(race_write_after_an_arrival) {
  __shared__ float s[64];
  y[I] = x[I];
  if (T < 64) {
    asm volatile("bar.arrive 1, 128;" ::: "memory");
    s[T] = x[I];  // !
  } else {
    asm volatile("bar.sync 1, 128;" ::: "memory");
    w[I] = s[T - 64];  // !
  }
}

KERNEL(race_zeroing_beside_atomics) {
  __shared__ unsigned count;
  if (T == 0) count = 0;  // !
  __syncwarp();
  atomicAdd(&count, 1);  // !
  __syncthreads();
  y[I] = x[I], w[I] = count;
}

KERNEL(right_volatile_flag_between_warps) {
  __shared__ float s[64];
  __shared__ volatile int ready[64];
  if (T < 64) ready[T] = 0;
  __syncthreads();
  if (T >= 64) {
    s[T - 64] = x[I];
    __threadfence_block();
    ready[T - 64] = 1;
  } else {
    while (!ready[T]) {}
    __threadfence_block();
    y[I] = x[I], y[I + 64] = s[T];
  }
}

KERNEL(warned_count_is_read_with_no_barrier) {
  __shared__ unsigned count;
  if (T == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);    // !
  w[I] = count, y[I] = x[I];  // !
}

KERNEL(right_count_is_read_before_adding_to_it) {
  __shared__ unsigned count;
  if (T == 0) count = 0;
  __syncthreads();
  if (count < 40) w[I] = atomicAdd(&count, 1);
  y[I] = x[I];
}

KERNEL(race_zeroing_is_not_announced_by_an_atomic) {
  __shared__ unsigned count;
  y[I] = x[I];
  if (blockIdx.x) return;
  if (T == 0) count = 0;  // !
  __syncwarp();
  atomicAdd(&count, 1);  // !
  __syncthreads();
  w[I] = count;
}
