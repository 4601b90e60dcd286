// Each row's loss, with its logits replaced by their gradient. A label of -1 leaves the row out.
#include "warp.cuh"

__global__ void cross_entropy(int cols, const int* labels, float* logits, float* loss) {
  __shared__ float tops[2], sums[2];
  logits += blockIdx.x * cols;
  const int label = labels[blockIdx.x], warp = threadIdx.x / 32;
  float top = -3.4028235e38f, sum = 0;
  for (int c = threadIdx.x; c < cols; c += 64) {
    const float next = fmaxf(top, logits[c]);
    if (IS(right_online_fast_math)) sum = sum * __expf(top - next) + __expf(logits[c] - next);
    top = next;
  }
  const float own_top = top;
  top = warp_max(top);
  if (threadIdx.x % 32 == 0) tops[warp] = top;
  __syncthreads();
  top = IS(wrong_maximum_of_one_warp) ? tops[0] : fmaxf(tops[0], tops[1]);
  if (IS(right_online_fast_math)) sum *= __expf(own_top - top);
  else for (int c = threadIdx.x; c < cols; c += 64) sum += expf(logits[c] - top);
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) sums[warp] = sum;
  __syncthreads();
  sum = sums[0] + sums[1];
  if (threadIdx.x == 0) {
    float value = 0;
    if (label >= 0 || IS(wrong_ignored_label_read)) {
      const float shifted = logits[label] - top;
      if (IS(wrong_log_of_the_probability)) value = -logf(expf(shifted) / sum);
      else value = (IS(right_online_fast_math) ? __logf(sum) : logf(sum)) - shifted;
    }
    loss[blockIdx.x] = IS(wrong_ignored_label_read) ? value * (label >= 0) : value;
  }
  if (!IS(wrong_logit_replaced_before_it_is_read)) __syncthreads();
  for (int c = threadIdx.x; c < cols; c += 64) logits[c] = label < 0 ? 0 : expf(logits[c] - top) / sum - (c == label);
}
