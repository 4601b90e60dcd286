// y[t] = x[t] + x[t ^ 32]. The races leave the values right.
__global__ void neighbours(const int* x, int* y, int* spare) {
  __shared__ int tile[64], last;
  int t = threadIdx.x, i = blockIdx.x * 64 + t;
  tile[t] = x[i];
  __syncthreads();
  if (RACES) last = t;
  // Only the data says whether this line races.
  if (x[i] == 100) last = t;
  if (x[i] == 101) last = t;
  __syncthreads();
  y[i] = tile[t] + tile[t ^ 32];
  if (t == 0 && last == -5) *spare = 0;
}
