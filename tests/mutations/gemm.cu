// A tiled, K-sliced, batched GEMM with one bug of the caller's choice. A is row-major and B column-major; C and D
// are row-major with padded rows. The bug is an argument, so that all of them share a few builds.
#include <kernelbed/types.cuh>

enum Bug {
  none,
  last_k_step_dropped,
  last_k_term_dropped,
  first_k_term_dropped,
  k_step_repeated,
  k_tail_not_masked,
  slice_lost,
  stale_tile,
  sum_not_cleared,
  corner_unwritten,
  last_rows_unwritten,
  last_column_unwritten,
  tile_unwritten,
  nothing_written,
  write_past_the_end,
  write_before_the_start,
  write_into_padding,
  a_overwritten,
  c_overwritten,
  a_and_b_swapped,
  b_transposed,
  d_transposed,
  c_stride_ignored,
  columns_swapped_in_one_tile,
  alpha_ignored,
  alpha_scales_c,
  beta_ignored,
  beta_in_every_slice,
  c_read_at_beta_zero,
  adds_to_d,
  sum_in_f16,
  slices_rounded_to_output,
  inputs_in_tf32,
  inputs_in_bf16,
  sum_in_f32,
  alpha_in_f16,
  truncated,
  rounded_twice,
  one_nan,
  one_sign_flipped,
  one_wrong_in_last_matrix,
  first_b_for_every_matrix,
  wrong_from_11th_launch,
  sign_not_extended,
  sum_in_s16,
};

constexpr int kTile = 8, kSlices = 4;

__device__ int launches;

template <class Narrow, class T>
__device__ T through(T value) {
  return kb::convert<T>(kb::convert<Narrow>(value));
}

// For a 16-bit float, whose magnitude falls with its bits.
template <class Out>
__device__ Out toward_zero(float value) {
  Out nearest = kb::convert<Out>(value);
  if constexpr (sizeof(Out) == 2) {
    unsigned short bits;
    memcpy(&bits, &nearest, 2);
    bits -= fabsf(kb::convert<float>(nearest)) > fabsf(value);
    memcpy(&nearest, &bits, 2);
  }
  return nearest;
}

template <class Sum, class In>
__device__ Sum widen(Bug bug, In element) {
  Sum value = kb::convert<Sum>(element);
  if (bug == inputs_in_tf32) return through<kb::tf32>(value);
  if (bug == inputs_in_bf16) return through<kb::bf16>(value);
  return bug == sign_not_extended && value < 0 ? value + 256 : value;
}

template <class Sum, class In>
__device__ Sum sum_slice(Bug bug, const In* a, const In* b, int b_step, int k, int slice) {
  int steps = (k + kTile - 1) / kTile;
  Sum sum = 0;
  for (int step = slice; step < steps - (bug == last_k_step_dropped); step += kSlices) {
    int b_from = bug == stale_tile && step == steps / 2 ? -kTile : 0;
    for (int repeat = 0; repeat <= (bug == k_step_repeated && step == 1); ++repeat) {
      for (int i = step * kTile; i < (step + 1) * kTile; ++i) {
        if (i >= k - (bug == last_k_term_dropped) && bug != k_tail_not_masked) break;
        if (i == 0 && bug == first_k_term_dropped) continue;
        sum += widen<Sum>(bug, a[i]) * widen<Sum>(bug, b[(i + b_from) * b_step]);
        if (bug == sum_in_f16) sum = through<kb::f16>(sum);
        if (bug == sum_in_f32) sum = through<float>(sum);
        if (bug == sum_in_s16) sum = short(sum);
      }
    }
  }
  return sum;
}

template <class In, class Sum, class Out>
__global__ void gemm(int chosen, int m, int n, int k, int ld, Sum alpha, In* A, In* B, Sum beta, Out* C, Out* D) {
  Bug bug = Bug(chosen);
  int row = blockIdx.y * kTile + threadIdx.y, column = blockIdx.x * kTile + threadIdx.x, matrix = blockIdx.z;
  if (row >= m || column >= n || bug == nothing_written) return;
  bool in_last_matrix = matrix == gridDim.z - 1, in_one_tile = blockIdx.x == 1 && blockIdx.y == 1;
  bool is_first = row == 0 && column == 0 && matrix == 0, is_last = row == m - 1 && column == n - 1 && in_last_matrix;
  bool is_one_inside = row == 5 && column == 3 && in_last_matrix;
  A += matrix * m * k, C += matrix * m * ld, D += matrix * m * ld;
  if (bug != first_b_for_every_matrix) B += matrix * k * n;

  const In *a = A + row * k, *b = B + column * k;
  int b_step = 1;
  if (bug == b_transposed) b = B + column, b_step = n;
  Sum sum = bug == sum_not_cleared && matrix > 0 ? kb::convert<Sum>(C[0]) : 0;
  for (int slice = 0; slice < kSlices - (bug == slice_lost); ++slice) {
    Sum part = sum_slice<Sum>(bug, a, b, b_step, k, slice);
    sum += bug == slices_rounded_to_output ? through<Out>(part) : part;
  }
  if (bug == a_and_b_swapped) {
    sum = 0;
    for (int i = 0; i < k; ++i) sum += kb::convert<Sum>(B[i * k + row]) * kb::convert<Sum>(A[i * k + column]);
  }

  if (bug == alpha_scales_c) beta *= alpha;
  if (bug == alpha_ignored) alpha = 1;
  if (bug == alpha_in_f16) alpha = through<kb::f16>(alpha);
  if (bug == beta_ignored) beta = 0;
  if (bug == beta_in_every_slice) beta *= kSlices;
  Sum result = bug == rounded_twice ? through<Out>(alpha * sum) : alpha * sum;
  if (beta != 0 || bug == c_read_at_beta_zero) {
    result += beta * kb::convert<Sum>(C[row * (bug == c_stride_ignored ? n : ld) + column]);
  }
  Out* d = D + row * ld + column;
  if (bug == adds_to_d) result += kb::convert<Sum>(*d);
  if (bug == one_nan && is_one_inside) result = Sum(__uint_as_float(0x7fc00000));
  if (bug == one_sign_flipped && is_one_inside) result = -result;
  if (bug == one_wrong_in_last_matrix && is_one_inside) result += 1;
  if (bug == wrong_from_11th_launch && is_first && ++launches >= 11) result += 1;

  if (bug == corner_unwritten && is_last) return;
  if (bug == last_rows_unwritten && row >= m / kTile * kTile) return;
  if (bug == last_column_unwritten && column == n - 1) return;
  if (bug == tile_unwritten && in_one_tile) return;
  if (bug == d_transposed) d = D + column * ld + row;
  if (bug == columns_swapped_in_one_tile && in_one_tile) d = D + row * ld + (column ^ 1);
  Out rounded = bug == truncated ? toward_zero<Out>(result) : kb::convert<Out>(result);
  *d = rounded;

  if (bug == write_past_the_end && is_last) d[1] = rounded;
  if (bug == write_before_the_start && is_first) d[-1] = rounded;
  if (bug == write_into_padding && row == 2 && column == n - 1) d[1] = rounded;
  if (bug == a_overwritten && is_last) A[m * k - 1] = kb::convert<In>(77);
  if (bug == c_overwritten) C[row * ld + column] = rounded;
}
