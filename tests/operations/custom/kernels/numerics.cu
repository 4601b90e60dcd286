// Right and wrong ways to compute a few things. `how` picks one at run time, so that there are few builds.
#include <cuda_fp16.h>

__device__ float through_half(float value) { return __half2float(__float2half(value)); }

__device__ float warp_sum(float value) {
  for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
  return value;
}

__device__ float gelu(float x) { return 0.5f * x * (1 + erff(x * 0.70710678f)); }

__global__ void map(int how, int n, const float* x, const float* w, float* y) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    float a = x[i], b = w[i];
    switch (how) {
      case 0: y[i] = __fmul_rn(2.7f, a) + b; break;
      case 1: y[i] = 2.7f * through_half(a) + b; break;
      case 2: y[i] = 2.7f * a + (i < n - 1 ? b : 0); break;
      case 3: y[i] = 2.7f * a + w[(i + 1) % n]; break;
      case 4: y[i] = 2.7001f * a + b; break;
      case 5: y[i] = __expf(a); break;
      case 6: y[i] = __sinf(a); break;
      case 7: y[i] = __logf(fabsf(a)); break;
      case 8: y[i] = 1 - __fdividef(2, __expf(2 * a) + 1); break;
      case 9: y[i] = gelu(a); break;
      case 10: y[i] = 0.5f * a * (1 + tanhf(0.7978846f * (a + 0.044715f * a * a * a))); break;
      case 11: y[i] = i % 16 ? -1e30f : a * b; break;
      case 12: y[i] = i % 16 ? -1e30f : a + b; break;
      case 13: y[i] = floorf(a); break;
      case 14: y[i] = ceilf(a) - 1; break;
      case 15: y[i] = i == 0 || i == n - 1 ? a : x[i - 1] - 2 * a + x[i + 1]; break;
      case 16: y[i] = i == 0 || i >= n - 2 ? a : x[i - 1] - 2 * a + x[i + 1]; break;
    }
  }
}

// Sums x, or its squares, into a zeroed total. One block of 32 threads.
__global__ void sum(int how, bool squares, int n, const float* x, float* total) {
  auto term = [&](int i) { return squares ? x[i] * x[i] : x[i]; };
  int lane = threadIdx.x;
  float own = 0;
  if (how == 0) {
    for (int i = 0; i < n && lane == 0; ++i) own += term(i);
  } else if (how == 1) {
    for (int i = lane; i < n; i += 32) atomicAdd(total, term(i));
    return;
  } else {
    for (int i = lane + 32 * (how == 4 && lane == 0); i < n - (how == 3); i += 32) {
      own = how == 5 ? through_half(own + term(i)) : own + term(i);
    }
  }
  own = warp_sum(own);
  if (lane == 0) *total = own;
}

__global__ void sum_exp(bool backwards, int n, const float* x, float* total) {
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += expf(x[backwards ? n - 1 - i : i]);
  *total = sum;
}

__global__ void scan(int how, int n, const float* x, float* y) {
  float sum = 0;
  for (int i = 0; i < n; ++i) {
    if (how == 1) y[i] = sum;
    if (how != 2 || i != n - 100) sum += x[i];
    if (how != 1) y[i] = sum;
  }
}

// One warp a row.
template <class T>
__global__ void rows(int how, int cols, float eps, const T* x, T* y) {
  x += blockIdx.x * cols, y += blockIdx.x * cols;
  auto row_sum = [&](auto term, int end) {
    float sum = 0;
    for (int c = threadIdx.x; c < end; c += 32) sum += term(float(x[c]));
    return warp_sum(sum);
  };
  if (how >= 20) {
    for (int c = threadIdx.x; c < cols; c += 32) y[c] = T(sinf(100 * float(x[c]) + (how == 21 ? 0.02f : 0)));
  } else if (how < 10) {
    float mean = row_sum([](float v) { return v; }, cols - (how == 3)) / cols;
    float variance = row_sum([=](float v) { return (v - mean) * (v - mean); }, cols) / (cols - (how == 2));
    if (how == 4) variance = row_sum([](float v) { return v * v; }, cols) / cols - mean * mean;
    float scale = rsqrtf(variance + (how == 1 ? 0 : eps));
    for (int c = threadIdx.x; c < cols; c += 32) {
      float centred = float(x[c]) - mean;
      y[c] = T((how == 5 ? through_half(centred) : centred) * scale);
    }
  } else {
    auto weight = [=](float v) { return how == 12 ? through_half(__expf(v)) : __expf(v); };
    float sum = row_sum(weight, cols - (how == 11));
    for (int c = threadIdx.x; c < cols; c += 32) y[c] = T(weight(float(x[c])) / sum);
  }
}

// One thread an element, summing forwards (0) or backwards (1).
template <class T>
__global__ void product(int how, int k, const T* a, const T* b, T* c) {
  T sum = 0;
  for (int step = 0; step < k - (how == 2); ++step) {
    int i = how == 1 ? k - 1 - step : step;
    T left = a[blockIdx.x * k + i];
    sum += (how == 3 ? T(float(left)) : left) * b[i * blockDim.x + threadIdx.x];
  }
  c[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

__global__ void add_integers(int error, const long long* x, long long* y) {
  y[threadIdx.x] = x[threadIdx.x] + (1ll << 60) + (threadIdx.x == 7 ? error : 0);
}
