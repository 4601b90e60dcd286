// A warp's share of a tile on the tensor cores, by mma.sync or mma.sp.
#pragma once

#include <kernelbed/mma.cuh>

#include "mainloop.cuh"

namespace kb::tiled {

// Keeps the operand's own order, and puts the lines that a fragment reads together in different banks. Padding does
// that for loads of single words. ldmatrix would need 16 bytes of it, which splits cp.async's sectors, so there each
// line's 16-byte chunks are permuted instead.
template <class Source, class Word, int kRows_, int kDepth_>
struct TensorOpTile {
  static constexpr int kRows = kRows_, kDepth = kDepth_;
  static constexpr int kElementBits = bits_of<typename Source::Element>, kRun = 128 / kElementBits;
  static constexpr bool kAlongK = Source::kMajor == Major::row;
  static constexpr bool kKeepsElements = true;
  static constexpr int kSpacing = 1;
  static constexpr bool kByLdmatrix = kAlongK ? kElementBits <= 32 : kElementBits == 16;
  static constexpr int kPadding = kByLdmatrix ? 0 : kAlongK ? kElementBits / 2 : 32;
  static constexpr int kLineBytes = (kAlongK ? kDepth : kRows) * kElementBits / 8 + kPadding;
  static constexpr int kPermuted = kByLdmatrix ? greatest_common_divisor(kLineBytes / 16, 8) : 1;
  static_assert(kAlongK || kElementBits >= 16, "ldmatrix transposes nothing narrower");

  alignas(16) unsigned char data[(kAlongK ? kRows : kDepth) * kLineBytes];

  // The permutation repeats every 8 lines and every kPermuted chunks, so most of `step` is a plain offset.
  __device__ unsigned char* locate(Place at, Place step) {
    const unsigned lines = kByLdmatrix ? line_of(step) % 8 : 0,
                   bytes = kByLdmatrix ? byte_of(step) % (16 * kPermuted) : 0;
    const unsigned line = line_of(at) + lines, byte = byte_of(at) + bytes;
    unsigned char* const near = data + int(line * kLineBytes + (byte ^ line / (8 / kPermuted) % kPermuted * 16));
    return near + int((line_of(step) - lines) * kLineBytes + byte_of(step) - bytes);
  }

  template <class Run>
  static __device__ void store(void* first, const Run& run) {
    run.store(first);
  }

  // Fills the registers of instructions that lie one below the other, each of kHigh x kWide blocks (see mma.cuh).
  template <int kHigh, int kWide, int kCount>
  __device__ void load(Word (&to)[kCount], Place at, int k) {
    constexpr int kPerWord = 8 * sizeof(Word) / kElementBits;
    const auto block = [](int i, int first_k) {
      return Place{8 * (i / (kHigh * kWide) * kHigh + i % kHigh), first_k + 4 * kPerWord * (i / kHigh % kWide)};
    };
    const int lane = threadIdx.x % 32;
    if constexpr (kByLdmatrix) {
      constexpr int kAtOnce = greatest_common_divisor(kCount, 4);
      const Place line = at + block(lane / 8 % kAtOnce, 0) + (kAlongK ? Place{lane % 8, 0} : Place{0, lane % 8});
#pragma unroll
      for (int i = 0; i < kCount; i += kAtOnce) ldmatrix<kAtOnce, !kAlongK>(to + i, locate(line, block(i, k)));
    } else {
      const Place own = at + Place{lane / 4, lane % 4};
#pragma unroll
      for (int i = 0; i < kCount; ++i) to[i] = Packed<Word, 1>::load(locate(own, block(i, k))).get(0);
    }
  }

 private:
  static __device__ unsigned line_of(Place place) { return kAlongK ? place.row : place.k; }
  static __device__ unsigned byte_of(Place place) { return unsigned(kAlongK ? place.k : place.row) * kElementBits / 8; }
};

// 2:4 metadata in logical order: a 16-bit word for each row and each 16 of k.
template <int kRows_, int kDepth_>
struct MetadataTile {
  static constexpr int kRows = kRows_, kDepth = kDepth_, kRun = 2;
  static constexpr bool kKeepsElements = false;

  alignas(16) u16 data[kRows * kDepth];

  __device__ u16* locate(Place at, Place step) {
    return data + (at.row * kDepth + at.k) + (step.row * kDepth + step.k);
  }

  static __device__ void store(u16* first, const Packed<u16, kRun>& run) {
    // Beyond A's edge the words read as zero, which is no valid pattern.
    constexpr u16 kFirstTwo = 0x4444;
#pragma unroll
    for (int i = 0; i < kRun; ++i) first[i] = run.get(i) ? run.get(i) : kFirstTwo;
  }

  __device__ u32 load(Place at, Place step) {
    const int lane = threadIdx.x % 32;
    const u16* const upper = locate({at.row + lane / 4, at.k / 16 + lane % 2}, {step.row, step.k / 16});
    return *upper | u32(upper[8 * kDepth]) << 16;
  }
};

// With kPromote, each instruction's result is added in f32: fp8 tensor cores keep too few bits for a long sum.
template <class A_, class B_, class E_, class Instruction, class Block_, class Own, bool kPromote>
class TensorOpWarp {
  using Word = typename Instruction::Word;
  using Register = typename Instruction::Register;

  static constexpr int kTilesM = Own::kM / Instruction::kM, kTilesN = Own::kN / 8, kHigh = Instruction::kM / 8;
  static_assert(Own::kM % Instruction::kM == 0 && Own::kN % 8 == 0 && Own::kK % Instruction::kK == 0);

 public:
  using A = A_;
  using B = B_;
  using E = E_;
  using Block = Block_;
  using Accumulator = typename Instruction::Accumulator;
  static constexpr int kM = Own::kM, kN = Own::kN, kK = Own::kK, kSteps = kK / Instruction::kK;
  static constexpr bool kSparse = Instruction::kSparse;
  static constexpr int kCompression = kSparse ? 2 : 1;  // columns of A for each that is stored

  struct Stage : Choose<kSparse, MetadataTile<Block::kM, Block::kK / 16>, Absent> {
    using Metadata = Choose<kSparse, MetadataTile<Block::kM, Block::kK / 16>, Absent>;
    TensorOpTile<A, Word, Block::kM, Block::kK / kCompression> a;
    TensorOpTile<B, Word, Block::kN, Block::kK> b;
  };

  struct Fragments {
    Word a[kTilesM * Instruction::kWordsA], b[kTilesN * Instruction::kWordsB];
    u32 metadata[kTilesM];
  };

  static __device__ Fragments load(Stage& stage, int row, int column, int k, int step) {
    Fragments fragments;
    const int ahead = step * Instruction::kK;
    stage.a.template load<kHigh, Instruction::kWordsA / kHigh>(fragments.a, {row, k / kCompression},
                                                               ahead / kCompression);
    stage.b.template load<1, Instruction::kWordsB>(fragments.b, {column, k}, ahead);
    if constexpr (kSparse) {
#pragma unroll
      for (int i = 0; i < kTilesM; ++i) fragments.metadata[i] = stage.load({row, k}, {i * Instruction::kM, ahead});
    }
    return fragments;
  }

  __device__ void multiply(const Fragments& fragments) {
#pragma unroll
    for (int i = 0; i < kTilesM; ++i) {
#pragma unroll
      for (int turn = 0; turn < kTilesN; ++turn) {
        const int j = i % 2 ? kTilesN - 1 - turn : turn;  // to and fro, so that each shares an operand with the last
        const Word* const a = fragments.a + i * Instruction::kWordsA;
        const Word* const b = fragments.b + j * Instruction::kWordsB;
        if constexpr (kSparse) {
          Instruction::multiply_add(sums_[i][j], a, b, fragments.metadata[i]);
        } else if constexpr (kPromote) {
          Register product[Instruction::kRegisters] = {};
          Instruction::multiply_add(product, a, b);
#pragma unroll
          for (int r = 0; r < Instruction::kRegisters; ++r) sums_[i][j][r] += product[r];
        } else {
          Instruction::multiply_add(sums_[i][j], a, b);
        }
      }
    }
  }

  // When a warp's sums are those of one f64 instruction, ptxas 13.0 starts the loop's first before its last has ended,
  // and products are lost. It does wait before an addition.
  __device__ void end_turn() {
    if constexpr (sizeof(Register) >= sizeof(f64) && kTilesM * kTilesN == 1) {
      const auto add_zero = [](f64& sum) { asm volatile("add.rn.f64 %0, %0, 0d0000000000000000;" : "+d"(sum)); };
#pragma unroll
      for (Register& sum : sums_[0][0]) {
        if constexpr (is_same<Register, f64>) add_zero(sum);
        else add_zero(sum.real), add_zero(sum.imag);
      }
    }
  }

  // Adds the other's sums, each times scale(row, column), and clears them.
  template <class Scale>
  __device__ void take_scaled(TensorOpWarp& other, Scale scale) {
    const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < kTilesM; ++i) {
#pragma unroll
      for (int j = 0; j < kTilesN; ++j) {
#pragma unroll
        for (int r = 0; r < Instruction::kRegisters; ++r)
          sums_[i][j][r] += other.sums_[i][j][r] * scale(row + i * Instruction::kM + r / 2 * 8, column + 8 * j + r % 2);
      }
    }
    other = {};
  }

  // Calls visit(row, column, sums) for each of this thread's runs of neighbours along the axis that kMajor makes
  // fastest.
  template <Major kMajor, class Visit>
  __device__ void for_each_run(Visit visit) const {
    const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < kTilesM * kHigh; ++i) {
#pragma unroll
      for (int j = 0; j < kTilesN; ++j) {
        const Accumulator left = Instruction::sum(sums_[i / kHigh][j], i % kHigh * 2);
        const Accumulator right = Instruction::sum(sums_[i / kHigh][j], i % kHigh * 2 + 1);
        if constexpr (kMajor == Major::row) {
          visit(row + 8 * i, column + 8 * j, Sums<Accumulator, 2>{left, right});
        } else {
          visit(row + 8 * i, column + 8 * j, Sums<Accumulator, 1>{left});
          visit(row + 8 * i, column + 8 * j + 1, Sums<Accumulator, 1>{right});
        }
      }
    }
  }

 private:
  Register sums_[kTilesM][kTilesN][Instruction::kRegisters] = {};
};

}  // namespace kb::tiled
