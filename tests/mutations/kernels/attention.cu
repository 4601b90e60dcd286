// Causal attention, a query to a thread, over tiles of keys and values in shared memory.
#include <cuda_bf16.h>

#include "form.cuh"

using bf16 = __nv_bfloat16;
constexpr int kDim = 8, kQueries = 64, kKeys = 16;

__global__ void attention(int length, const bf16* q, const bf16* k, const bf16* v, bf16* out) {
  __shared__ bf16 keys[kKeys][kDim], values[kKeys][kDim];
  const int query = blockIdx.x * kQueries + threadIdx.x;
  float own[kDim], result[kDim] = {}, top = -INFINITY, sum = 0;
  for (int d = 0; d < kDim; ++d) own[d] = query < length ? float(q[query * kDim + d]) * rsqrtf(kDim) : 0;
  for (int start = 0; start < length; start += kKeys) {
    if (!IS(wrong_tile_overwritten_early)) __syncthreads();
    for (int i = threadIdx.x; i < kKeys * kDim; i += kQueries) {
      const bool is_inside = start + i / kDim < length;
      keys[i / kDim][i % kDim] = is_inside ? k[start * kDim + i] : bf16(0.f);
      // Times a probability of 0, whatever lies past the end seems to do no harm.
      values[i / kDim][i % kDim] = is_inside || IS(wrong_values_past_the_end) ? v[start * kDim + i] : bf16(0.f);
    }
    __syncthreads();
    if (start > query) continue;
    for (int j = 0; j < kKeys; ++j) {
      float score = 0;
      for (int d = 0; d < kDim; ++d) score += own[d] * float(keys[j][d]);
      if (start + j > query || start + j >= length) score = IS(wrong_finite_mask) ? -1e4f : -INFINITY;
      const float new_top = fmaxf(top, score), shrink = __expf(top - new_top), weight = __expf(score - new_top);
      const float used = IS(right_bf16_probabilities) ? float(bf16(weight)) : weight;
      for (int d = 0; d < kDim; ++d) result[d] = result[d] * shrink + used * float(values[j][d]);
      sum = sum * shrink + weight, top = new_top;
    }
  }
  for (int d = 0; d < kDim && query < length; ++d) out[query * kDim + d] = result[d] / sum;
}
