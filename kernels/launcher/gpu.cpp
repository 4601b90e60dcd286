// Stands between a launcher and the CUDA runtime, so that one that allocates, frees or waits can be captured as a graph.
#include <set>

#include "guard.h"

namespace {

std::set<void*> blocks;  // a graph goes on using those that were freed while it was captured
bool reads_back;         // in a capture nothing arrives, and the launcher would act on whatever was there
bool needs_its_waits;    // it has streams of its own, or memory that the host can read

bool is_captured() {
  cudaStreamCaptureStatus status;
  return cudaStreamIsCapturing(cudaStreamPerThread, &status) || status != cudaStreamCaptureStatusNone;
}

void note_copy(void* to, cudaMemcpyKind kind) {
  cudaPointerAttributes target;
  if (kind == cudaMemcpyDefault && !cudaPointerGetAttributes(&target, to)) reads_back |= !target.devicePointer;
  reads_back |= kind == cudaMemcpyDeviceToHost;
}

}  // namespace

KB_EXPORT bool kb_reads_back() { return reads_back; }

#define KB_WRAP(name, ...)                           \
  extern "C" cudaError_t __real_##name(__VA_ARGS__); \
  extern "C" cudaError_t __wrap_##name(__VA_ARGS__)

KB_WRAP(cudaMalloc, void** block, size_t bytes) {
  const cudaError_t error = __real_cudaMalloc(block, bytes);
  if (!error) blocks.insert(*block);
  return error;
}

KB_WRAP(cudaFree, void* block) {
  if (is_captured()) return cudaSuccess;
  blocks.erase(block);
  return __real_cudaFree(block);
}

KB_EXPORT void kb_release() {
  cudaDeviceSynchronize();
  for (void* block : blocks) __real_cudaFree(block);
}

KB_WRAP(cudaDeviceSynchronize) {
  return is_captured() && !needs_its_waits ? cudaSuccess : __real_cudaDeviceSynchronize();
}

KB_WRAP(cudaStreamSynchronize_ptsz, cudaStream_t stream) {
  return is_captured() && !needs_its_waits ? cudaSuccess : __real_cudaStreamSynchronize_ptsz(stream);
}

KB_WRAP(cudaMemcpyAsync_ptsz, void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  note_copy(to, kind);
  return __real_cudaMemcpyAsync_ptsz(to, from, bytes, kind, stream);
}

KB_WRAP(cudaMemcpy_ptds, void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  note_copy(to, kind);
  return is_captured() ? __real_cudaMemcpyAsync_ptsz(to, from, bytes, kind, cudaStreamPerThread)
                       : __real_cudaMemcpy_ptds(to, from, bytes, kind);
}

// Each takes at most three arguments, in registers.
#define KB_NEEDS_ITS_WAITS(name)          \
  KB_WRAP(name, long a, long b, long c) { \
    needs_its_waits = true;               \
    return __real_##name(a, b, c);        \
  }
KB_NEEDS_ITS_WAITS(cudaStreamCreate)
KB_NEEDS_ITS_WAITS(cudaStreamCreateWithFlags)
KB_NEEDS_ITS_WAITS(cudaStreamCreateWithPriority)
KB_NEEDS_ITS_WAITS(cudaMallocManaged)
KB_NEEDS_ITS_WAITS(cudaMallocHost)
KB_NEEDS_ITS_WAITS(cudaHostAlloc)
KB_NEEDS_ITS_WAITS(cudaHostRegister)
