// C = A @ B, all row-major. Each block computes BM x BN of C in steps of BK, and each thread TM x TN of that.
// The five sizes are macros, which is how Kernel Tuner passes them.
constexpr int kThreads = BM * BN / (TM * TN);

extern "C" __global__ void __launch_bounds__(kThreads)
    tiled_sgemm(int m, int n, int k, const float* A, const float* B, float* C) {
  __shared__ float a[BK][BM], b[BK][BN];
  int m0 = blockIdx.y * BM, n0 = blockIdx.x * BN;
  int row = threadIdx.x / (BN / TN) * TM, column = threadIdx.x % (BN / TN) * TN;
  float sum[TM][TN] = {};
  for (int k0 = 0; k0 < k; k0 += BK) {
    for (int i = threadIdx.x; i < BM * BK; i += kThreads) {
      int r = i / BK, s = i % BK;
      a[s][r] = m0 + r < m && k0 + s < k ? A[(m0 + r) * k + k0 + s] : 0;
    }
    for (int i = threadIdx.x; i < BK * BN; i += kThreads) {
      int s = i / BN, c = i % BN;
      b[s][c] = k0 + s < k && n0 + c < n ? B[(k0 + s) * n + n0 + c] : 0;
    }
    __syncthreads();
    for (int s = 0; s < BK; ++s)
      for (int i = 0; i < TM; ++i)
        for (int j = 0; j < TN; ++j) sum[i][j] += a[s][row + i] * b[s][column + j];
    __syncthreads();
  }
  for (int i = 0; i < TM; ++i)
    for (int j = 0; j < TN; ++j) {
      int r = m0 + row + i, c = n0 + column + j;
      if (r < m && c < n) C[r * n + c] = sum[i][j];
    }
}
