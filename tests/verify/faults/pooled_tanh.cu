// Its tanh is right to 1e-7, which is a large share of a result near zero.
__global__ void pooled_tanh(int cols, const float* x, float* y) {
  float sum = 0;
  for (int c = 0; c < cols; ++c) sum += x[threadIdx.x * cols + c];
  y[threadIdx.x] = 1 - 2 / (expf(2 * sum) + 1);
}
