// The recurrence h = exp(-softplus(dt)) h + softplus(dt) x of a state-space layer, a warp to a row.
#include "form.cuh"

__device__ float softplus(float value) {
  if (IS(wrong_softplus_overflows)) return log1pf(expf(value));
  return value > 20 ? value : log1pf(expf(value));
}

__global__ void decay_scan(int cols, const float* dt, const float* x, float* y) {
  const int lane = threadIdx.x;
  float state = 0;
  for (int c = lane; c - lane < cols; c += 32) {
    const int i = blockIdx.x * cols + c;
    const float pace = c < cols ? softplus(dt[i]) : 0;
    float kept = IS(right_base_two) ? exp2f(-1.44269504f * pace) : expf(-pace), added = c < cols ? pace * x[i] : 0;
    for (int step = 1; step < 32; step *= 2) {
      const float lower_kept = __shfl_up_sync(kAllLanes, kept, step), lower_added = __shfl_up_sync(kAllLanes, added, step);
      if (lane >= step) added += kept * lower_added, kept *= lower_kept;
    }
    const float h = kept * state + added;
    if (c < cols) y[i] = h;
    state = __shfl_sync(kAllLanes, IS(wrong_state_of_one_chunk_only) ? added : h, 31);
  }
}
