__global__ void add(int a, const int* x, int* y) { y[threadIdx.x] = x[threadIdx.x] + a; }
