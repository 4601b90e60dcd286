#include "common.cuh"

KERNEL(stray_into_the_next_shared_variable) {
  __shared__ float first[128], second[128];
  first[T] = x[I], second[T] = x[I];
  __syncthreads();
  w[I] = first[T + 1] + second[PARTNER(1)];  // !
  y[I] = x[I];
}

KERNEL(stray_before_a_shared_variable) {
  __shared__ float first[128], second[128];
  first[T] = x[I], second[T] = x[I];
  __syncthreads();
  w[I] = first[PARTNER(1)] + second[int(T) - 1];  // !
  y[I] = x[I];
}

KERNEL(stray_read_that_is_discarded) {
  const float before = static_cast<const volatile float*>(x)[int(I) - 1];  // !
  y[I] = x[I], w[I] = I ? before : 0;
}

KERNEL(stray_read_that_changes_no_result) {
  y[I] = x[I], w[I] = x[I + 1];  // !
}

KERNEL(unwritten_shared_under_a_comparison) {
  __shared__ float s[256];
  s[T] = x[I];
  __syncthreads();
  y[I] = s[T + 128] > s[T] ? 0 : s[T];  // !
}

KERNEL(unwritten_flag_that_is_taken_to_be_set) {
  __shared__ int wanted[128];
  if (T % 2) wanted[T] = 1;
  __syncthreads();
  y[I] = wanted[PARTNER(1)] ? x[I] : 0;  // !
}

KERNEL(unwritten_local_array) {
  float values[64];
  for (unsigned at = 0; at <= flags[0]; ++at) values[at] = x[I];
  y[I] = fminf(values[flags[1]], values[flags[2] + 1]);  // !
}

KERNEL(unwritten_workspace) {
  y[I] = fmaxf(x[I], w[I]);  // !
}

KERNEL(right_unwritten_values_are_discarded) {
  __shared__ float s[256];
  s[T] = x[I];
  __syncthreads();
  const float4 four = {s[T], s[T + 128], w[I], y[I]};
  w[I] = four.y + four.z + four.w;
  y[I] = four.x;
}

KERNEL(right_half_a_word_is_unwritten) {
  __shared__ ushort2 s[128];
  s[T].x = T;
  __syncthreads();
  y[I] = x[I - T + (reinterpret_cast<volatile unsigned*>(s)[T] & 0xffff)];
}

KERNEL(unwritten_lane_of_a_shuffle) {
  float value = x[I];
  if (T % 32 < 16) value = fmaxf(value, __shfl_down_sync(0xffff, T % 32 < 8 ? value : -2.f, 8));  // !
  y[I] = value;
}

KERNEL(right_absent_lane_of_a_shuffle_is_discarded) {
  if (T % 32 < 16) w[I] = __shfl_down_sync(0xffff, x[I], 8);
  y[I] = x[I];
}
