// mma.sync, mma.sp, ldmatrix and dp4a. On the host device the same names are emulated.
//
// A fragment is a grid of blocks, each 8 rows by 4 words of k, and a lane holds one word of every block: that at row
// lane / 4 and place lane % 4. A word is 32 bits of packed elements, or one f64. Registers take the blocks downwards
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
  using Word = Choose<bits_of<A> == 64, f64, u32>;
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

}  // namespace kb

#ifdef KERNELBED_HOST
#include <kernelbed/mma_emulated.cuh>
#else
#include <kernelbed/mma_ptx.cuh>
#endif
