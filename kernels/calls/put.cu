// Writes an argument into memory, over and over until `bytes` are full. Unlike a copy from the host, it never waits,
// and a CUDA graph keeps the value.
namespace kb {

template <int Size> struct Bytes {
  unsigned char at[Size];
};

template <int Size> __global__ void put(unsigned char* to, long long bytes, const __grid_constant__ Bytes<Size> value) {
  const long long step = 1ll * gridDim.x * blockDim.x;
  for (long long i = 1ll * blockIdx.x * blockDim.x + threadIdx.x; i < bytes; i += step) to[i] = value.at[i % Size];
}

}  // namespace kb
