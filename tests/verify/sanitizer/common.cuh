// Every kernel copies x to y by a way of its own, in 4 blocks of 128 threads. Its name starts with its verdict, and a
// line that ends in `// !` must be named. `w` is never written beforehand, and `flags` are zeros.
#define KERNEL(name) extern "C" __global__ void name(const float* x, float* y, float* w, unsigned* flags)
#define T threadIdx.x
#define I (blockIdx.x * 128 + T)
#define PARTNER(distance) (T ^ distance)
#define THEIRS(distance) (I ^ distance)
