// Stores a sum in bf16, and normalises what it stored. One element may be off by `error`.
#include <cuda_bf16.h>

__global__ void add_norm(float error, int cols, const __nv_bfloat16* a, const __nv_bfloat16* b, __nv_bfloat16* total,
                         float* y) {
  const int first = blockIdx.x * cols, last = first + cols;
  float mean = 0, variance = 0;
  for (int at = first; at < last; ++at) mean += float(total[at] = a[at] + b[at]) / cols;
  for (int at = first; at < last; ++at) variance += (float(total[at]) - mean) * (float(total[at]) - mean) / cols;
  for (int at = first; at < last; ++at) y[at] = (float(total[at]) - mean) * rsqrtf(variance) + error * (at == 5000);
}
