// The CUDA runtime of the host device: enough of it to set up kernels and launch them. Work runs as it is queued, and
// a failure ends the launcher there and then. pipeline/device/host/runtime.py answers.
#include <cuda.h>

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "guard.h"

namespace {

constexpr size_t kUsualSharedBytes = 48 << 10;

// The source registers these as its library loads, which may be before this file's own variables are made.
std::map<const void*, const char*>& names() {
  static std::map<const void*, const char*> of_kernels_and_variables;
  return of_kernels_and_variables;
}
std::vector<const char*>& variables() {
  static std::vector<const char*> all;
  return all;
}

thread_local std::vector<cudaLaunchConfig_t> configurations;  // of each <<<>>> whose arguments are being evaluated

const char* name_of(const void* address) {
  const auto found = names().find(address);
  if (found == names().end()) ask("misused", "something that is no kernel or __device__ variable of its source");
  return found->second;
}

cudaError_t perform(const char* what, auto... values) { return ask(what, values...), cudaSuccess; }

template <class T> cudaError_t answer(T* place, auto value) { return *place = (T)value, cudaSuccess; }

dim3 cluster_of(const cudaLaunchConfig_t& config) {
  for (unsigned at = 0; at < config.numAttrs; ++at)
    if (const auto& [x, y, z] = config.attrs[at].val.clusterDim; config.attrs[at].id == cudaLaunchAttributeClusterDimension)
      return {x, y, z};
  return {0, 0, 0};
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, void** arguments, bool is_cooperative = false) {
  for (unsigned at = 0; at < config.numAttrs; ++at)
    is_cooperative |= config.attrs[at].id == cudaLaunchAttributeCooperative && config.attrs[at].val.cooperative;
  const dim3 grid = config.gridDim, block = config.blockDim, cluster = cluster_of(config);
  return perform("launch", name_of(kernel), arguments, config.dynamicSmemBytes, is_cooperative, grid.x, grid.y, grid.z,
                 block.x, block.y, block.z, cluster.x, cluster.y, cluster.z);
}

char* place_of(const void* variable, size_t offset) { return (char*)ask("address", name_of(variable)) + offset; }

int attribute(cudaDeviceAttr which) {
  switch (which) {
    case cudaDevAttrComputeCapabilityMajor: return ask("capability") / 10;
    case cudaDevAttrComputeCapabilityMinor: return ask("capability") % 10;
    case cudaDevAttrClusterLaunch: return ask("capability") >= 90;
    case cudaDevAttrMultiProcessorCount: return ask("fact", "sm_count");
    case cudaDevAttrMaxThreadsPerBlock: return ask("fact", "max_threads_per_block");
    case cudaDevAttrMaxThreadsPerMultiProcessor: return ask("fact", "max_threads_per_sm");
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return ask("fact", "shared_bytes_per_block");
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return ask("fact", "shared_bytes_per_sm");
    case cudaDevAttrL2CacheSize: return ask("fact", "l2_bytes");
    case cudaDevAttrMaxSharedMemoryPerBlock: return kUsualSharedBytes;
    case cudaDevAttrReservedSharedMemoryPerBlock:
      return ask("fact", "shared_bytes_per_sm") - ask("fact", "shared_bytes_per_block");
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: return 1 << 16;
    case cudaDevAttrMaxGridDimX: return 0x7fffffff;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return 0xffff;
    case cudaDevAttrWarpSize: return 32;
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrMemoryPoolsSupported: return 1;
    default: return ask("lacks", ("cudaDeviceGetAttribute of attribute " + std::to_string(which)).c_str());
  }
}

}  // namespace

// What the weak definition of each function that is not here calls.
extern "C" void __kb_lacks(const char* name) { ask("lacks", name); }

KB_EXPORT const char* kb_variable(size_t index) { return index < variables().size() ? variables()[index] : nullptr; }

extern "C" {

// What nvcc's generated code calls.

void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterFunction(void**, const void* kernel, char*, const char* name, ...) { names()[kernel] = name; }
void __cudaRegisterVar(void**, const void* variable, char*, const char* name, ...) {
  variables().push_back(names()[variable] = name);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t) {
  return configurations.push_back({grid, block, shared_bytes}), 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  if (configurations.empty()) ask("misused", "a __global__ function without <<<>>>");
  const cudaLaunchConfig_t last = configurations.back();
  configurations.pop_back();
  *grid = last.gridDim, *block = last.blockDim, *shared_bytes = last.dynamicSmemBytes, *stream = nullptr;
  return cudaSuccess;
}
cudaError_t __cudaGetKernel(const void** handle, const void* kernel) { return answer(handle, kernel); }
cudaError_t __cudaLaunchKernel_ptsz(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes) {
  return launch({grid, block, shared_bytes}, kernel, arguments);
}

// Kernels.

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t) {
  return launch({grid, block, shared}, kernel, arguments);
}
cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                                        cudaStream_t) {
  return launch({grid, block, shared}, kernel, arguments, true);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  return launch(*config, kernel, arguments);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute which, int value) {
  return which == cudaFuncAttributeMaxDynamicSharedMemorySize ? perform("allow_shared", name_of(kernel), value)
                                                              : cudaSuccess;
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* of, const void* kernel) {
  *of = {};
  of->ptxVersion = of->binaryVersion = ask("capability");
  of->numRegs = ask("resource", name_of(kernel), "registers");
  of->sharedSizeBytes = ask("resource", name_of(kernel), "static_shared_bytes");
  of->maxThreadsPerBlock = ask("resource", name_of(kernel), "max_threads") ?: attribute(cudaDevAttrMaxThreadsPerBlock);
  of->maxDynamicSharedSizeBytes = ask("allowed_shared", name_of(kernel));
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
  return answer(blocks, ask("resident_blocks", name_of(kernel), threads, shared, 1) / ask("fact", "sm_count"));
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int threads,
                                                                   size_t shared, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared);
}
cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* kernel, const cudaLaunchConfig_t* config) {
  const dim3 block = config->blockDim, cluster = cluster_of(*config);
  const long threads = block.x * block.y * block.z, size = cluster.x * cluster.y * cluster.z ?: 1;
  return answer(clusters, ask("resident_blocks", name_of(kernel), threads, config->dynamicSmemBytes, size) / size);
}

// Memory. The host can read all of it.

cudaError_t cudaMalloc(void** block, size_t bytes) { return answer(block, ask("allocate", bytes)); }
cudaError_t cudaMallocAsync(void** block, size_t bytes, cudaStream_t) { return cudaMalloc(block, bytes); }
cudaError_t cudaMallocManaged(void** block, size_t bytes, unsigned) { return cudaMalloc(block, bytes); }
cudaError_t cudaMallocHost(void** block, size_t bytes) { return cudaMalloc(block, bytes); }
cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned) { return cudaMalloc(block, bytes); }
cudaError_t cudaFree(void* block) { return perform("free", block); }
cudaError_t cudaFreeAsync(void* block, cudaStream_t) { return cudaFree(block); }
cudaError_t cudaFreeHost(void* block) { return cudaFree(block); }

cudaError_t cudaMemset(void* to, int byte, size_t bytes) { return perform("memset", to, byte, bytes); }
cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) { return cudaMemset(to, byte, bytes); }
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) {
  return perform("copy", to, from, bytes);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}
cudaError_t cudaMemcpyToSymbol(const void* to, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpy(place_of(to, offset), from, bytes, kind);
}
cudaError_t cudaMemcpyToSymbolAsync(const void* to, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind,
                                    cudaStream_t) {
  return cudaMemcpyToSymbol(to, from, bytes, offset, kind);
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpy(to, place_of(from, offset), bytes, kind);
}

// The device.

cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) { return answer(value, attribute(which)); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* of, int) {
  *of = {"host"};
  of->major = attribute(cudaDevAttrComputeCapabilityMajor);
  of->minor = attribute(cudaDevAttrComputeCapabilityMinor);
  of->warpSize = attribute(cudaDevAttrWarpSize);
  of->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
  of->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
  of->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  of->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
  of->sharedMemPerBlockOptin = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  of->sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  of->regsPerBlock = of->regsPerMultiprocessor = attribute(cudaDevAttrMaxRegistersPerBlock);
  of->cooperativeLaunch = attribute(cudaDevAttrCooperativeLaunch);
  of->clusterLaunch = attribute(cudaDevAttrClusterLaunch);
  of->totalGlobalMem = ask("fact", "memory_bytes");
  for (int axis = 0; axis < 3; ++axis) of->maxGridSize[axis] = attribute(cudaDeviceAttr(cudaDevAttrMaxGridDimX + axis));
  return cudaSuccess;
}

// With one queue and no errors left standing, these have nothing to do.

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t error) { return error ? "cudaError" : "cudaSuccess"; }
const char* cudaGetErrorString(cudaError_t error) { return error ? "an error" : "no error"; }
CUresult cuGetErrorName(CUresult error, const char** name) {
  return *name = error ? "CUDA_ERROR" : "CUDA_SUCCESS", CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return answer(stream, cudaStreamPerThread); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return cudaStreamCreate(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) { return answer(status, 0); }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return answer(event, 1L); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t, cudaEvent_t) { return answer(ms, 0); }

// Tensor maps, which belong to the driver.

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                                const cuuint64_t* extent, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  ask("tensor_map", map, type, rank, data, extent, strides, box, steps, interleave, swizzle, fill, 0, 0);
  return CUDA_SUCCESS;
}
CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                                 const cuuint64_t* extent, const cuuint64_t* strides, const int* lower, const int* upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill fill) {
  const cuuint32_t box[] = {channels, pixels};
  ask("tensor_map", map, type, rank, data, extent, strides, +box, steps, interleave, swizzle, fill, lower, upper);
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long,
                                    cudaDriverEntryPointQueryResult* result) {
  if (result) *result = cudaDriverEntryPointSuccess;
  if (!std::strcmp(name, "cuTensorMapEncodeTiled")) return answer(function, cuTensorMapEncodeTiled);
  if (!std::strcmp(name, "cuTensorMapEncodeIm2col")) return answer(function, cuTensorMapEncodeIm2col);
  return perform("lacks", name);
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* result) {
  return cudaGetDriverEntryPoint(name, function, flags, result);
}
}
