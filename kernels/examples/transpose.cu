// Each block turns one tile in shared memory, so that both its reads and its writes are coalesced.
template <int TILE>
__global__ void transpose(const float* x, float* y, int rows, int cols) {
  __shared__ float tile[TILE][TILE + 1];  // the extra column keeps a column's elements in different banks
  int first_row = blockIdx.y * TILE, first_col = blockIdx.x * TILE;

  for (int r = threadIdx.y; r < TILE; r += blockDim.y) {
    int row = first_row + r, col = first_col + threadIdx.x;
    if (row < rows && col < cols) tile[r][threadIdx.x] = x[size_t(row) * cols + col];
  }
  __syncthreads();
  for (int c = threadIdx.y; c < TILE; c += blockDim.y) {
    int row = first_row + threadIdx.x, col = first_col + c;
    if (row < rows && col < cols) y[size_t(col) * rows + row] = tile[threadIdx.x][c];
  }
}
