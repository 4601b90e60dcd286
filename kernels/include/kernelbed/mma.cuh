// mma.sync, mma.sp, ldmatrix and dp4a.
//
// A fragment is a grid of blocks, each 8 rows by 4 words of k, and a lane holds one word of every block: that at row
// lane / 4 and place lane % 4. A word is 32 bits of packed elements, or one f64 or cf64. Registers take the blocks downwards
// first, and B counts its columns as rows. Of each 8 x 8 block of sums, a lane holds row lane / 4 at the two columns
// from 2 * (lane % 4).
#pragma once

#include <kernelbed/packed.cuh>

namespace kb {

// b1 has no plain product: the tensor core counts the bits of a ^ b or of a & b.
enum class Product { multiply, exclusive_or, both };

template <class A, class Accumulator_, int M, int K, bool Sparse>
struct MmaShape {
  using Accumulator = Accumulator_;
  using Word = Choose<(bits_of<A> >= 64), A, u32>;
  using Register = Choose<bits_of<Accumulator> == 16, u32, Accumulator>;

  static constexpr int kM = M, kK = K;
  static constexpr bool kSparse = Sparse;
  static constexpr int kPerWord = 8 * sizeof(Word) / bits_of<A>;
  static constexpr int kWordsB = K / (4 * kPerWord), kWordsA = M / 8 * kWordsB / (Sparse ? 2 : 1);
  static constexpr int kSums = M / 4, kRegisters = kSums * sizeof(Accumulator) / sizeof(Register);

  static __device__ Accumulator sum(const Register* sums, int i) {
    if constexpr (kRegisters == kSums) {
      return sums[i];
    } else {
      return Packed<Accumulator, 2>{sums[i / 2]}.get(i % 2);
    }
  }
};

// multiply_add(sums, a, b) adds an M x K by K x 8 product to the sums. With Sparse, A is 2:4 and holds K / 2 columns,
// and there is a fourth argument. Lanes 4r and 4r + 1 give in it the metadata of the first and second 16 of k: that of
// row r in its low half, and of row r + 8 in its high half.
template <class A, class B, class Accumulator, int M, int K, Product kProduct = Product::multiply, bool Sparse = false>
struct Mma;

// Loads kCount blocks of 8 lines by 16 bytes. Lane 8i + r gives the shared address of line r of block i.
// With kTranspose, each block is transposed as 8 x 8 16-bit elements.
template <int kCount, bool kTranspose>
__device__ void ldmatrix(u32* to, const void* line);

// sum + the dot product of four 8-bit integers.
template <class A, class B>
__device__ s32 dp4a(u32 a, u32 b, s32 sum);

// Operand lists, named by their counts of sum, A and B registers. S and W are the constraints of sums and words.
#define KB_OPERANDS_2_1_1(S, W) " {%0,%1}, {%2}, {%3}, {%0,%1};" : S(c[0]), S(c[1]) : W(a[0]), W(b[0])
#define KB_OPERANDS_2_2_1(S, W) " {%0,%1}, {%2,%3}, {%4}, {%0,%1};" : S(c[0]), S(c[1]) : W(a[0]), W(a[1]), W(b[0])
#define KB_OPERANDS_2_4_2(S, W) \
  " {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, {%0,%1};" : S(c[0]), S(c[1]) : KB_FOUR(W, a, 0), W(b[0]), W(b[1])
#define KB_OPERANDS_2_4_4(S, W) \
  " {%0,%1}, {%2,%3,%4,%5}, {%6,%7,%8,%9}, {%0,%1}, %10, 0;" \
      : S(c[0]), S(c[1]) : KB_FOUR(W, a, 0), KB_FOUR(W, b, 0), "r"(metadata)
#define KB_OPERANDS_4_2_1(S, W) \
  " {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};" : KB_FOUR(S, c, 0) : W(a[0]), W(a[1]), W(b[0])
#define KB_OPERANDS_4_4_2(S, W) \
  " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" : KB_FOUR(S, c, 0) : KB_FOUR(W, a, 0), W(b[0]), W(b[1])
#define KB_OPERANDS_4_4_4(S, W) \
  " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9,%10,%11}, {%0,%1,%2,%3}, %12, 0;" \
      : KB_FOUR(S, c, 0) : KB_FOUR(W, a, 0), KB_FOUR(W, b, 0), "r"(metadata)
#define KB_OPERANDS_4_8_4(S, W) \
  " {%0,%1,%2,%3}, {%4,%5,%6,%7,%8,%9,%10,%11}, {%12,%13,%14,%15}, {%0,%1,%2,%3};" \
      : KB_FOUR(S, c, 0) : KB_FOUR(W, a, 0), KB_FOUR(W, a, 4), KB_FOUR(W, b, 0)
#define KB_FOUR(constraint, x, i) constraint(x[i]), constraint(x[i + 1]), constraint(x[i + 2]), constraint(x[i + 3])

#define KB_CONSTRAINTS_f16 "+r", "r"
#define KB_CONSTRAINTS_f32 "+f", "r"
#define KB_CONSTRAINTS_f64 "+d", "d"
#define KB_CONSTRAINTS_s32 "+r", "r"
#define KB_APPLY(macro, ...) macro(__VA_ARGS__)

#define KB_DEFINE_MMA(A, B, C, M, K, operands, product, sparse, opcode, suffix)                                     \
  template <>                                                                                                       \
  struct Mma<A, B, C, M, K, Product::product, sparse> : MmaShape<A, C, M, K, sparse> {                              \
    static __device__ void multiply_add(Register* c, const Word* a, const Word* b, u32 metadata = 0) {              \
      asm volatile(opcode ".sync.aligned.m" #M "n8k" #K ".row.col." #C "." #A "." #B "." #C suffix KB_APPLY(        \
          KB_OPERANDS_##operands, KB_CONSTRAINTS_##C));                                                             \
    }                                                                                                               \
  };
#define KB_MMA(A, B, C, M, K, operands) KB_DEFINE_MMA(A, B, C, M, K, operands, multiply, false, "mma", "")
#define KB_MIXED_MMA(X, Y, ...) \
  KB_MMA(X, X, __VA_ARGS__) KB_MMA(X, Y, __VA_ARGS__) KB_MMA(Y, X, __VA_ARGS__) KB_MMA(Y, Y, __VA_ARGS__)
#define KB_BINARY_MMA(M, K, operands)                                                \
  KB_DEFINE_MMA(b1, b1, s32, M, K, operands, exclusive_or, false, "mma", ".xor.popc") \
  KB_DEFINE_MMA(b1, b1, s32, M, K, operands, both, false, "mma", ".and.popc")
#define KB_SPARSE_MMA(A, C, operands) \
  KB_DEFINE_MMA(A, A, C, 16, 32, operands, multiply, true, "mma.sp::ordered_metadata", "")

KB_MMA(f16, f16, f32, 16, 8, 4_2_1)
KB_MMA(f16, f16, f32, 16, 16, 4_4_2)
KB_MMA(f16, f16, f16, 16, 8, 2_2_1)
KB_MMA(f16, f16, f16, 16, 16, 2_4_2)
KB_MMA(bf16, bf16, f32, 16, 8, 4_2_1)
KB_MMA(bf16, bf16, f32, 16, 16, 4_4_2)
KB_MMA(tf32, tf32, f32, 16, 4, 4_2_1)
KB_MMA(tf32, tf32, f32, 16, 8, 4_4_2)
KB_MMA(f64, f64, f64, 8, 4, 2_1_1)
KB_MMA(f64, f64, f64, 16, 4, 4_2_1)
KB_MMA(f64, f64, f64, 16, 8, 4_4_2)
KB_MMA(f64, f64, f64, 16, 16, 4_8_4)
KB_MIXED_MMA(e4m3, e5m2, f32, 16, 32, 4_4_2)
KB_MIXED_MMA(s8, u8, s32, 8, 16, 2_1_1)
KB_MIXED_MMA(s8, u8, s32, 16, 16, 4_2_1)
KB_MIXED_MMA(s8, u8, s32, 16, 32, 4_4_2)
KB_MIXED_MMA(s4, u4, s32, 8, 32, 2_1_1)
KB_MIXED_MMA(s4, u4, s32, 16, 32, 4_2_1)
KB_MIXED_MMA(s4, u4, s32, 16, 64, 4_4_2)
KB_BINARY_MMA(8, 128, 2_1_1)
KB_BINARY_MMA(16, 128, 4_2_1)
KB_BINARY_MMA(16, 256, 4_4_2)
KB_SPARSE_MMA(f16, f32, 4_4_4)
KB_SPARSE_MMA(f16, f16, 2_4_4)
KB_SPARSE_MMA(bf16, f32, 4_4_4)

// A complex product is four real ones.
template <int M, int K>
struct Mma<cf64, cf64, cf64, M, K, Product::multiply, false> : MmaShape<cf64, cf64, M, K, false> {
  using Real = Mma<f64, f64, f64, M, K>;

  static __device__ void multiply_add(cf64* c, const cf64* a, const cf64* b) {
    f64 c_real[Real::kSums], c_imag[Real::kSums], a_real[Real::kWordsA], a_imag[Real::kWordsA];
    f64 b_real[Real::kWordsB], b_imag[Real::kWordsB], b_negated[Real::kWordsB];
    for (int i = 0; i < Real::kSums; ++i) c_real[i] = c[i].real, c_imag[i] = c[i].imag;
    for (int i = 0; i < Real::kWordsA; ++i) a_real[i] = a[i].real, a_imag[i] = a[i].imag;
    for (int i = 0; i < Real::kWordsB; ++i) b_real[i] = b[i].real, b_imag[i] = b[i].imag, b_negated[i] = -b[i].imag;
    Real::multiply_add(c_real, a_real, b_real);
    Real::multiply_add(c_imag, a_real, b_imag);
    Real::multiply_add(c_real, a_imag, b_negated);
    Real::multiply_add(c_imag, a_imag, b_real);
    for (int i = 0; i < Real::kSums; ++i) c[i] = {c_real[i], c_imag[i]};
  }
};

#if __CUDA_ARCH__ >= 900
// Here they are one instruction: [re, -im; im, re] times [re; im].
template <>
struct Mma<cf64, cf64, cf64, 8, 4, Product::multiply, false> : MmaShape<cf64, cf64, 8, 4, false> {
  static __device__ void multiply_add(cf64* c, const cf64* a, const cf64* b) {
    const f64 negated = bit_cast<f64>(bit_cast<u64>(a->imag) ^ 1ull << 63);  // keeps off the f64 pipe
    const f64 left[] = {a->real, a->imag, negated, a->real}, right[] = {b->real, b->imag};
    f64 sums[] = {c[0].real, c[1].real, c[0].imag, c[1].imag};
    Mma<f64, f64, f64, 16, 8>::multiply_add(sums, left, right);
    c[0] = {sums[0], sums[2]}, c[1] = {sums[1], sums[3]};
  }
};
#endif

// Single precision on the f64 tensor cores. Its products are exact, and sum() rounds once.
template <class T, class Wide, int M, int K>
struct WidenedMma : MmaShape<T, T, M, K, false> {
  using Shape = MmaShape<T, T, M, K, false>;
  using Word = typename Shape::Word;
  using Register = Wide;

  static __device__ void multiply_add(Wide* c, const Word* a, const Word* b) {
    Wide wide_a[Shape::kWordsA], wide_b[Shape::kWordsB];
    for (int i = 0; i < Shape::kWordsA; ++i) wide_a[i] = convert<Wide>(bit_cast<T>(a[i]));
    for (int i = 0; i < Shape::kWordsB; ++i) wide_b[i] = convert<Wide>(bit_cast<T>(b[i]));
    Mma<Wide, Wide, Wide, M, K>::multiply_add(c, wide_a, wide_b);
  }
  static __device__ T sum(const Wide* sums, int i) { return convert<T>(sums[i]); }
};

template <int M, int K>
struct Mma<f32, f32, f32, M, K, Product::multiply, false> : WidenedMma<f32, f64, M, K> {};
template <int M, int K>
struct Mma<cf32, cf32, cf32, M, K, Product::multiply, false> : WidenedMma<cf32, cf64, M, K> {};

#define KB_LDMATRIX(count, transpose, operands, ...)                                                      \
  template <>                                                                                             \
  inline __device__ void ldmatrix<count, transpose>(u32 * to, const void* line) {                         \
    asm volatile("ldmatrix.sync.aligned.m8n8.x" #count operands ", [%" #count "];"                        \
                 : __VA_ARGS__                                                                            \
                 : "r"(unsigned(__cvta_generic_to_shared(line))));                                        \
  }

KB_LDMATRIX(1, false, ".shared.b16 {%0}", "=r"(to[0]))
KB_LDMATRIX(1, true, ".trans.shared.b16 {%0}", "=r"(to[0]))
KB_LDMATRIX(2, false, ".shared.b16 {%0,%1}", "=r"(to[0]), "=r"(to[1]))
KB_LDMATRIX(2, true, ".trans.shared.b16 {%0,%1}", "=r"(to[0]), "=r"(to[1]))
KB_LDMATRIX(4, false, ".shared.b16 {%0,%1,%2,%3}", KB_FOUR("=r", to, 0))
KB_LDMATRIX(4, true, ".trans.shared.b16 {%0,%1,%2,%3}", KB_FOUR("=r", to, 0))

#define KB_DP4A(A, B, types)                                          \
  template <>                                                         \
  inline __device__ s32 dp4a<A, B>(u32 a, u32 b, s32 sum) {           \
    asm("dp4a" types " %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b)); \
    return sum;                                                       \
  }

KB_DP4A(s8, s8, ".s32.s32")
KB_DP4A(s8, u8, ".s32.u32")
KB_DP4A(u8, s8, ".u32.s32")
KB_DP4A(u8, u8, ".u32.u32")

}  // namespace kb
