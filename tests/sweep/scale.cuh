__device__ inline int times(int a, int x) { return a * x; }
