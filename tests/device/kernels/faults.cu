// One kernel, so that all the faults cost one compile.
__global__ void fault(float* x, int kind) {
  extern __shared__ float dynamic[];
  __shared__ float fixed[64];
  const int t = threadIdx.x;
  if (kind == 0 && blockIdx.x == 1 && t == 5) x[1 << 28] = 1;
  if (kind == 1) __trap();
  if (kind == 2) assert(t < 63);
  if (kind == 3) *reinterpret_cast<float4*>(x + 1) = {1, 2, 3, 4};
  if (kind == 4) dynamic[t] = 1;
  if (kind == 5 && t % 32 < 16) __syncwarp();
  if (kind == 5) __syncthreads();
  if (kind == 6) x[t] = __shfl_sync(1, x[t], 0);
  if (kind == 7) x[t] = fixed[t] + dynamic[0];
  if (kind == 8 && t == 0) fixed[0] = 1;
  if (kind == 8) x[blockIdx.x * 64 + t] = fixed[0];
  if (kind == 9 && t == 0 && blockIdx.x == 0) printf("%d and %.1f\n", kind, 2.5f);
  if (kind == 10) fixed[t] = 1;
}
