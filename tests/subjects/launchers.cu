// One launcher with many habits, so that one build serves for all of them. It computes y = 2 x.
#include <cuda.h>

#include <cassert>
#include <cstdlib>
#include <stdexcept>

void of_another_file();

__constant__ float factor = 2;
__device__ float kept[1000];

__global__ void scale(int n, const float* x, float* y) {
  if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) y[i] = factor * x[i];
}
__global__ void keep(const float* x) { kept[threadIdx.x] = x[threadIdx.x]; }
__global__ void give(float* y) { y[threadIdx.x] = factor * kept[threadIdx.x]; }

__global__ void racy(const float* x, float* y) {
  __shared__ float s[1024];
  s[threadIdx.x] = x[threadIdx.x];
  y[threadIdx.x] = 2 * s[threadIdx.x] + (threadIdx.x == 99 && ((volatile float*)s)[0] == 1e30f);
}

void unused() { of_another_file(); }

enum Habit {
  plain, bare, waits, allocates, remembers, variables, cluster, reads_back, uploads, own_stream,
  wrong, throws, declines, returns, exits, asserts, large_block, much_shared, faults, hangs, crashes, graph, races
};

namespace ops {

int twice(float*) { return 0; }

int twice(Habit habit, const int& n, const float* x, float* y, cudaStream_t stream) {
  const int blocks = (n + 127) / 128, bytes = n * sizeof(float);
  const auto launch = [&](const float* from, cudaStream_t on) { scale<<<blocks, 128, 0, on>>>(n, from, y); };
  switch (habit) {
    case plain: launch(x, stream); break;
    case bare: scale<<<blocks, 128>>>(n, x, y); break;
    case waits: launch(x, stream); return cudaDeviceSynchronize();
    case allocates: {
      float* copy;
      cudaMalloc(&copy, bytes);
      cudaMemcpy(copy, x, bytes, cudaMemcpyDeviceToDevice);
      launch(copy, stream);
      cudaStreamSynchronize(stream);
      return cudaFree(copy);
    }
    case remembers: {
      static const float* first = x;
      static const int first_n = n;
      launch(first, stream);
      return n - first_n;
    }
    case variables: keep<<<1, n>>>(x), give<<<1, n>>>(y); break;
    case cluster: {
      cudaLaunchAttribute pairs{cudaLaunchAttributeClusterDimension};
      pairs.val.clusterDim = {2, 1, 1};
      cudaLaunchConfig_t config{2 * blocks, 64, 0, stream, &pairs, 1};
      return cudaLaunchKernelEx(&config, scale, n, x, y);
    }
    case reads_back: {
      float first;
      cudaMemcpy(&first, x, sizeof(first), cudaMemcpyDeviceToHost);
      launch(x, stream);
      break;
    }
    case uploads: {
      const float one = 1, two = 2;
      if (cudaMemcpyToSymbol(factor, &one, sizeof(one))) exit(1);
      launch(x, stream);
      if (cudaMemcpyToSymbol(factor, &two, sizeof(two))) exit(1);
      launch(y, stream);
      break;
    }
    case own_stream: {
      static cudaStream_t own = [] { cudaStream_t made; return cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), made; }();
      cudaMemsetAsync(y, 0, bytes, stream);
      if (cudaStreamSynchronize(stream)) exit(1);
      launch(x, own);
      break;
    }
    case wrong: scale<<<blocks, 128>>>(n - 1, x, y); break;
    case throws: throw std::runtime_error("out of luck");
    case declines: throw std::invalid_argument("n must be odd");
    case returns: return 7;
    case exits: exit(3);
    case asserts: assert(n < 0); break;
    case large_block: scale<<<1, 2048>>>(n, x, y); break;
    case much_shared: scale<<<blocks, 128, 64 << 10>>>(n, x, y); break;
    case faults: launch(nullptr, stream); break;
    case hangs: for (volatile int forever = 1; forever;) {}
    case crashes: return *(volatile int*)nullptr;
    case races: keep<<<1, n>>>(x), racy<<<1, n>>>(x, y), launch(x, stream); break;
    case graph: {
      cudaGraph_t made;
      cudaGraphCreate(&made, 0);
      launch(x, stream);
      CUdevice device;
      return cudaGraphDestroy(made) + cuCtxGetDevice(&device);
    }
  }
  return 0;
}

}  // namespace ops
