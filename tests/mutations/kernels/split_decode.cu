// One query for each sequence attends to its last `window` keys, with capped scores. Splits of 32 keys are then merged.
#include <cuda_fp16.h>

#include "warp.cuh"

constexpr int kDim = 32, kSplits = 3;

__device__ float capped(float score, float cap) {
  if (IS(wrong_tanh_overflows)) {
    const float grown = __expf(2 * score / cap);
    return cap * (grown - 1) / (grown + 1);
  }
  if (IS(right_tanh_from_exp)) return cap * (1 - 2 / (__expf(2 * score / cap) + 1));
  return cap * tanhf(score / cap);
}

__global__ void attend(int window, float cap, const int* lengths, const half* q, const half* k, const half* v,
                       float* partial, float* log_sums) {
  const int sequence = blockIdx.x, slot = sequence * kSplits + blockIdx.y, lane = threadIdx.x;
  const int end = lengths[sequence], begin = end - window - IS(wrong_window_one_too_wide), key = blockIdx.y * 32 + lane;
  const bool is_seen = key >= begin && key < end;
  if (!__any_sync(kAllLanes, is_seen)) {
    if (lane == 0) log_sums[slot] = -INFINITY;
    if (!IS(wrong_empty_split_unwritten) && !IS(right_empty_splits_skipped)) partial[slot * kDim + lane] = 0;
    return;
  }
  float score = 0;
  for (int d = 0; d < kDim; ++d) score += float(q[sequence * kDim + d]) * float(k[(slot * 32 + lane) * kDim + d]);
  score *= rsqrtf(kDim);
  if (IS(wrong_mask_before_the_cap)) score = capped(is_seen ? score : -INFINITY, cap);
  else score = is_seen ? capped(score, cap) : -INFINITY;
  const float top = warp_max(score), weight = __expf(score - top), sum = warp_sum(weight);
  float out = 0;
  for (int j = 0; j < 32; ++j) {
    const float share = __shfl_sync(kAllLanes, weight, j);
    out += (IS(right_f16_weights) ? float(half(share)) : share) * float(v[(slot * 32 + j) * kDim + lane]);
  }
  partial[slot * kDim + lane] = out / sum;
  if (lane == 0) log_sums[slot] = top + __logf(sum);
}

__global__ void merge(const float* partial, const float* log_sums, half* y) {
  partial += blockIdx.x * kSplits * kDim, log_sums += blockIdx.x * kSplits;
  float top = -INFINITY, sum = 0, out = 0;
  for (int s = 0; s < kSplits; ++s) top = fmaxf(top, log_sums[s]);
  for (int s = 0; s < kSplits; ++s) {
    const float weight = __expf(log_sums[s] - top), value = partial[s * kDim + threadIdx.x];
    sum += weight;
    out += IS(right_empty_splits_skipped) && weight == 0 ? 0 : weight * value;
  }
  y[blockIdx.x * kDim + threadIdx.x] = out / sum;
}
