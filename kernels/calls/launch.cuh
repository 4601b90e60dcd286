// How an exported file launches its kernels.
#include <cuda_runtime.h>

#include <algorithm>
#include <cstring>

#define KB_TRY(call) \
  if (const cudaError_t kb_error = (call)) return kb_error

namespace support {

// A value of a type that plain C++ lacks.
template <int Size> struct alignas(Size) Bits {
  unsigned char bytes[Size];
};

template <class T> constexpr size_t after(size_t end) { return (end + alignof(T) - 1) / alignof(T) * alignof(T); }

// A struct argument, laid out by C's rules.
template <class... T> struct alignas(char) alignas(T...) Fields {
  static constexpr size_t size() {
    size_t end = 0;
    ((end = after<T>(end) + sizeof(T)), ...);
    return end ? end : 1;
  }
  unsigned char bytes[size()];
};

template <class... T> Fields<T...> fields(const T&... values) {
  Fields<T...> all{};
  [[maybe_unused]] size_t end = 0;
  ((end = after<T>(end), std::memcpy(all.bytes + end, &values, sizeof(T)), end += sizeof(T)), ...);
  return all;
}

struct Shape {
  dim3 grid, block, cluster = 1;
  size_t shared_bytes = 0;
  bool has_best_block = false, is_cooperative = false, overlaps = false;
  double waves = 0;  // if not 0, the grid is so many times what the GPU holds at once, and at most grid.x
};

template <class... T> cudaError_t launch(const void* kernel, Shape shape, cudaStream_t stream, const T&... values) {
  const unsigned cluster_size = shape.cluster.x * shape.cluster.y * shape.cluster.z;
  if (shape.shared_bytes)
    KB_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(shape.shared_bytes)));
  if (cluster_size > 8) KB_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  if (int blocks, threads; shape.has_best_block) {
    KB_TRY(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, kernel, shape.shared_bytes));
    shape.block = threads;
  }

  cudaLaunchAttribute attributes[3] = {};
  cudaLaunchConfig_t config = {shape.grid, shape.block, shape.shared_bytes, stream, attributes, 0};
  const auto add = [&](cudaLaunchAttributeID id) -> auto& {
    attributes[config.numAttrs].id = id;
    return attributes[config.numAttrs++].val;
  };
  if (cluster_size > 1)
    add(cudaLaunchAttributeClusterDimension).clusterDim = {shape.cluster.x, shape.cluster.y, shape.cluster.z};
  if (shape.waves) {
    int device, count, each = int(cluster_size);
    if (cluster_size > 1) {
      config.gridDim = shape.cluster;
      KB_TRY(cudaOccupancyMaxActiveClusters(&count, kernel, &config));
    } else {
      const int threads = int(shape.block.x * shape.block.y * shape.block.z);
      KB_TRY(cudaGetDevice(&device));
      KB_TRY(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
      KB_TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shape.shared_bytes));
    }
    const unsigned blocks = std::min(std::max(unsigned(count * each * shape.waves), 1u), shape.grid.x);
    config.gridDim = shape.cluster;
    config.gridDim.x *= (blocks + cluster_size - 1) / cluster_size;
  }
  if (shape.is_cooperative) add(cudaLaunchAttributeCooperative).cooperative = 1;
  if (shape.overlaps) add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;

  void* arguments[] = {(void*)&values..., nullptr};
  return cudaLaunchKernelExC(&config, kernel, arguments);
}

}  // namespace support
