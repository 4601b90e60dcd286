// What C++ makes of a kernel beyond arithmetic: calls, a stack, and variables that have first values.
struct Record {
  int count;
  double weight;
  char name[5];
};

__device__ int primes[6] = {2, 3, 5, 7};
__device__ int* third_prime = &primes[2];
__constant__ Record original = {1, 0.5, "abcd"};

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__device__ __noinline__ Record grow(Record record, int times) {
  if (times) record = grow(record, times - 1);
  record.count *= 2, record.weight += 1, ++record.name[times % 4];
  return record;
}

__device__ __noinline__ int doubled(int x) { return 2 * x; }
__device__ __noinline__ int squared(int x) { return x * x; }
__device__ int (*operations[2])(int) = {doubled, squared};

struct Shape {
  __device__ virtual int corners() const { return 0; }
};
struct Square : Shape {
  __device__ int corners() const override { return 4; }
};
__device__ __noinline__ int corners_of(const Shape* shape) { return shape->corners(); }

__device__ __noinline__ int read_anywhere(const int* pointer) {
  return *pointer + 1000 * __isShared(pointer) + 2000 * __isLocal(pointer) + 3000 * __isConstant(pointer);
}

__global__ void language(long long* out, const __grid_constant__ Record given) {
  __shared__ int shared[32];
  const int t = threadIdx.x;
  long long* mine = out + 9 * t;
  mine[0] = fibonacci(t % 12);
  const Record grown = grow(original, t % 3);
  mine[1] = grown.count * 1000 + int(grown.weight * 2) * 100 + grown.name[1] - 'b';
  mine[2] = operations[t % 2](t);
  const Shape circle;
  const Square square;
  mine[3] = corners_of(t % 3 ? &circle : &square);
  int local[8];
  for (int i = 0; i < 8; ++i) local[i] = t * i;
  shared[t] = t;
  __syncthreads();
  const int* places[] = {third_prime, shared + 31 - t, local + t % 8, &original.count};
  mine[4] = read_anywhere(places[t % 4]);
  mine[5] = primes[t % 6] + given.name[t % 5];
  int* piece = static_cast<int*>(malloc(4 * (t + 1)));
  for (int i = 0; i <= t; ++i) piece[i] = i;
  mine[6] = read_anywhere(piece + t / 2);
  free(piece);
  mine[7] = ((__int128(t + 1) << 100) / (given.count + t)) >> 60;
  mine[8] = __activemask();
}

// Each column is the lanes that are together at one point.
__global__ void reconverge(unsigned* out, int* scratch) {
  const int t = threadIdx.x;
  if (__builtin_expect(t % 4 == 0, 0)) atomicAdd(scratch, fibonacci(t % 7));
  out[t] = __activemask();
#pragma unroll 1
  for (int i = 0; i < t; ++i) {
    if (atomicAdd(scratch + 1 + t, 1) % 3 == 0) continue;
    if (i == 20) break;
    atomicAdd(scratch, i);
  }
  out[32 + t] = __activemask();
}

__global__ void functions(double* out, const float* in) {
  const float x = in[threadIdx.x];
  const double y = x;
  double* mine = out + 12 * threadIdx.x;
  mine[0] = expf(x), mine[1] = logf(x), mine[2] = sinf(1e6f * x), mine[3] = powf(x, 2.5f), mine[4] = erff(x);
  mine[5] = tgammaf(x), mine[6] = exp(y), mine[7] = log(y), mine[8] = sin(1e12 * y), mine[9] = pow(y, 2.5);
  mine[10] = erf(y), mine[11] = cbrt(y);
}
