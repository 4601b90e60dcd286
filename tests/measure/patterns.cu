// One warp makes one access, at the byte offsets that `at` gives. A lane whose offset is negative takes no part.
enum Kind { load, store, atomic, ldmatrix, stmatrix, copy, global_load, global_store };

template <Kind KIND, int BYTES>
__global__ void touch(const int* at, unsigned* data) {
  alignas(128) __shared__ unsigned char shared[16384];
  const int offset = at[threadIdx.x];
  if (offset < 0) return;
  const unsigned address = __cvta_generic_to_shared(shared + offset);
  const char* global = reinterpret_cast<char*>(data) + offset;
  unsigned a = offset, b = 1, c = 2, d = 3;
#define EACH_WIDTH(op, before, after, constraint)                                                            \
  if (BYTES == 1) asm volatile(op ".u8 " before "%0" after constraint);                                      \
  if (BYTES == 2) asm volatile(op ".u16 " before "%0" after constraint);                                     \
  if (BYTES == 4) asm volatile(op ".u32 " before "%0" after constraint);                                     \
  if (BYTES == 8) asm volatile(op ".v2.u32 " before "{%0, %1}" after constraint);                            \
  if (BYTES == 16) asm volatile(op ".v4.u32 " before "{%0, %1, %2, %3}" after constraint);
#define OPERANDS : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : "r"(address), "l"(global), "n"(BYTES) : "memory"
  if constexpr (KIND == load) { EACH_WIDTH("ld.shared", "", ", [%4];", OPERANDS) }
  if constexpr (KIND == store) { EACH_WIDTH("st.shared", "[%4], ", ";", OPERANDS) }
  if constexpr (KIND == global_load) { EACH_WIDTH("ld.global", "", ", [%5];", OPERANDS) }
  if constexpr (KIND == global_store) { EACH_WIDTH("st.global", "[%5], ", ";", OPERANDS) }
  if constexpr (KIND == atomic) asm volatile("atom.shared.add.u32 %0, [%4], %0;" OPERANDS);
  if constexpr (KIND == ldmatrix) asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" OPERANDS);
  if constexpr (KIND == stmatrix) asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%4], {%0, %1, %2, %3};" OPERANDS);
  if constexpr (KIND == copy) {
    if (BYTES < 16) global = reinterpret_cast<char*>(data) + threadIdx.x * BYTES;
    if constexpr (BYTES == 16) asm volatile("cp.async.cg.shared.global [%4], [%5], %6; cp.async.wait_all;" OPERANDS);
    else asm volatile("cp.async.ca.shared.global [%4], [%5], %6; cp.async.wait_all;" OPERANDS);
  }
  if ((a ^ b ^ c ^ d) == blockIdx.y + 0x7654321) data[0] = shared[a];  // never, but it keeps the access
}
