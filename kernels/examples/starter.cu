// Replace this with your kernel. The file may hold host code too; it is ignored.
template <int BLOCK>
__global__ void starter(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) y[i] = a * x[i] * x[i];
}
