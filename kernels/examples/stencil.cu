struct Weights {
  float centre, side;
};
__constant__ Weights weights;

// One step of a five-point stencil. The border has no neighbours, and is not written.
__global__ void stencil(const float* u, float* next, int rows, int cols) {
  int row = 1 + blockIdx.y * blockDim.y + threadIdx.y, col = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows - 1 || col >= cols - 1) return;
  size_t i = size_t(row) * cols + col;
  next[i] = weights.centre * u[i] + weights.side * (u[i - cols] + u[i + cols] + u[i - 1] + u[i + 1]);
}
