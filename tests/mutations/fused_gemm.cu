// A grouped, block-scaled GEMM with a bias, an activation and gating, and one bug of the caller's choice.
#include <kernelbed/types.cuh>

enum Bug {
  none,
  bias_left_out,
  bias_by_row,
  bias_after_activation,
  bias_scaled_by_alpha,
  relu_for_it,
  other_gelu,
  sigmoid_gelu,
  tanh_overflows,
  rounded_before_activation,
  halves_swapped,
  halves_interleaved,
  value_activated,
  value_takes_gates_bias,
  first_scale_of_k,
  last_block_unscaled,
  b_scales_transposed,
  scales_in_bf16,
  first_groups_scales,
  offsets_taken_for_starts,
  boundary_row_in_earlier_group,
  empty_groups_not_counted,
};

enum Function { identity, relu, gelu, gelu_tanh, silu };

__device__ float activate(Bug bug, int function, float x) {
  if (bug == relu_for_it) function = relu;
  if (bug == other_gelu) function = function == gelu ? gelu_tanh : gelu;
  if (bug == sigmoid_gelu) return x / (1 + expf(-1.702f * x));
  const float u = 0.7978845608f * (x + 0.044715f * x * x * x);
  switch (function) {
    case relu: return fmaxf(x, 0);
    case gelu: return 0.5f * x * (1 + erff(0.70710678f * x));
    case gelu_tanh: return 0.5f * x * (1 + (bug == tanh_overflows ? (expf(2 * u) - 1) / (expf(2 * u) + 1) : tanhf(u)));
    case silu: return x / (1 + __expf(-x));
    default: return x;
  }
}

__device__ int group_of(Bug bug, const int* offsets, int groups, int row) {
  int group = 0;
  for (int i = 0; i < groups - 1; ++i) {
    const bool is_empty = offsets[i] == (i ? offsets[i - 1] : 0);
    if (bug == empty_groups_not_counted && is_empty) continue;
    group += offsets[i + (bug == offsets_taken_for_starts)] + (bug == boundary_row_in_earlier_group) <= row;
  }
  return group;
}

template <class In, class Out>
__global__ void gemm(int chosen, int function, bool gated, int m, int n, int k, int groups, float alpha, const In* A,
                     const In* B, const float* a_scale, const float* b_scale, const float* bias, const int* offsets,
                     Out* D) {
  const Bug bug = Bug(chosen);
  const int columns = gated ? n / 2 : n, row = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= columns) return;
  const int group = group_of(bug, offsets, groups, row), depth = (k + 127) / 128, width = (n + 127) / 128;
  if (bug != first_groups_scales) b_scale += group * depth * width;

  const auto linear = [&](int j, int bias_at) {
    float total = 0;
    for (int block = 0; block < depth; ++block) {
      float sum = 0;
      for (int i = block * 128; i < min(k, block * 128 + 128); ++i)
        sum += float(A[row * k + i]) * float(B[(group * k + i) * n + j]);
      const int step = bug == first_scale_of_k ? 0 : block;
      float scale = a_scale[row * depth + step] *
                    b_scale[bug == b_scales_transposed ? j / 128 * depth + step : step * width + j / 128];
      if (bug == scales_in_bf16) scale = kb::bf16(scale);
      total += bug == last_block_unscaled && block == depth - 1 ? sum : scale * sum;
    }
    const bool lacks_bias = bug == bias_left_out || bug == bias_after_activation;
    const float shift = lacks_bias ? 0 : bias[bug == bias_by_row ? row : bias_at];
    const float x = alpha * total + (bug == bias_scaled_by_alpha ? alpha : 1) * shift;
    return bug == rounded_before_activation ? float(kb::convert<Out>(x)) : x;
  };

  int gate = column, value = column + columns;
  if (bug == halves_swapped) gate = value, value = column;
  if (bug == halves_interleaved) gate = 2 * column, value = gate + 1;
  float result = activate(bug, function, linear(gate, gate));
  if (bug == bias_after_activation) result += bias[gate];
  if (gated) {
    const float factor = linear(value, bug == value_takes_gates_bias ? gate : value);
    result *= bug == value_activated ? activate(bug, function, factor) : factor;
  }
  D[row * columns + column] = kb::convert<Out>(result);
}
