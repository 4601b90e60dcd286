// A warp's share of a tile on the ordinary cores: each thread sums outer products in its registers.
#pragma once

#include <kernelbed/mma.cuh>

#include "mainloop.cuh"

namespace kb::tiled {

// An instruction takes a Word of each operand, which holds kK elements.
template <class Accumulator_, Product kProduct = Product::multiply>
struct Fma {
  using Accumulator = Accumulator_;
  using Word = Arithmetic<Accumulator>;
  using Sum = Word;
  static constexpr int kK = 1;

  template <class Run>
  static __device__ Word word(const Run& run, int i) {
    return convert<Word>(run.get(i));
  }

  static __device__ Sum multiply_add(Word a, Word b, Sum sum) {
    if constexpr (kProduct == Product::exclusive_or) {
      return sum + (a ^ b);
    } else if constexpr (Traits<Word>::kIsComplex) {
      return {sum.real + a.real * b.real - a.imag * b.imag, sum.imag + a.real * b.imag + a.imag * b.real};
    } else {
      return convert<Sum>(convert<Accumulator>(sum + a * b));
    }
  }
};

template <class A, class B>
struct Dp4a {
  using Accumulator = s32;
  using Word = u32;
  using Sum = s32;
  static constexpr int kK = 4;

  template <class Run>
  static __device__ Word word(const Run& run, int i) {
    return run.units[i];
  }

  static __device__ Sum multiply_add(Word a, Word b, Sum sum) { return dp4a<A, B>(a, b, sum); }
};

// Rows run fastest, so that one 16-byte load fetches several of a thread's rows.
template <class Source, class Instruction, int kRows_, int kDepth_>
struct SimtTile {
  using Word = typename Instruction::Word;
  static constexpr int kRows = kRows_, kDepth = kDepth_;
  static constexpr int kWidth = 16 / sizeof(Word), kRun = kWidth * Instruction::kK;
  static constexpr bool kAlongK = Source::kMajor == Major::row;
  static constexpr bool kKeepsElements = is_same<typename Source::Element, Word> && !(kAlongK && Source::kImplicit);
  static constexpr int kSpacing = kAlongK ? kRows : 1;  // between a run's elements
  static_assert(kAlongK || Instruction::kK == 1);

  // Runs along k are transposed as they are stored. Each is shifted, so that a warp's stores meet in no bank.
  static constexpr int kRunsPerLine = kDepth / kRun;
  static constexpr int kSkew = kAlongK ? kWidth * (kRunsPerLine < 8 ? 8 / kRunsPerLine : 1) : 0;

  alignas(16) unsigned char data[sizeof(Word) * (kRows * kDepth / Instruction::kK + kSkew * kRunsPerLine)];

  // `step` is kept apart to be a constant offset. In a skewed tile, `at` must start a run.
  __device__ unsigned char* locate(Place at, Place step) {
    return data + offset(at.row, at.k) + offset(step.row, step.k);
  }

  static __device__ int offset(int row, unsigned k) {
    return sizeof(Word) * (k / Instruction::kK * kRows + k / kRun * kSkew + row);
  }

  template <class Run>
  static __device__ void store(void* first, const Run& run) {
    Packed<Word, kWidth> converted;
#pragma unroll
    for (int i = 0; i < kWidth; ++i)
      (kAlongK ? static_cast<Word*>(first)[i * kRows] : converted.units[i]) = Instruction::word(run, i);
    if constexpr (!kAlongK) converted.store(first);
  }
};

// An operand that runs along k and stays so, which lets cp.async bring it 16 bytes at a time. One such load
// fetches several k of one row. Each row's 16-byte chunks are permuted, so that 8 rows meet in no bank.
template <class Word, int kRows_, int kDepth_>
struct SimtLines {
  static constexpr int kRows = kRows_, kDepth = kDepth_, kRun = 16 / sizeof(Word);
  static constexpr int kLineBytes = kDepth * sizeof(Word), kPermuted = greatest_common_divisor(kLineBytes / 16, 8);
  static constexpr bool kKeepsElements = true;
  static constexpr int kSpacing = 1;

  alignas(16) unsigned char data[kRows * kLineBytes];

  __device__ unsigned char* locate(Place at, Place step) {
    const unsigned lines = step.row % 8, bytes = step.k * sizeof(Word) % (16 * kPermuted);
    const unsigned line = at.row + lines, byte = at.k * sizeof(Word) + bytes;
    unsigned char* const near = data + int(line * kLineBytes + (byte ^ line / (8 / kPermuted) % kPermuted * 16));
    return near + int((step.row - lines) * kLineBytes + step.k * sizeof(Word) - bytes);
  }

  static __device__ void store(void* first, const Packed<Word, kRun>& run) { run.store(first); }
};

// kLinesA and kLinesB say which operands are SimtLines. With either, a step takes 16 bytes of k.
template <class A_, class B_, class Instruction, class Block_, class Own, bool kLinesA, bool kLinesB>
class SimtWarp {
  using Word = typename Instruction::Word;
  using Sum = typename Instruction::Sum;

  // Lanes form a 4 x 8 grid, and each has groups of neighbouring rows and columns, up to 16 bytes wide.
  static constexpr int kLanesM = 4, kLanesN = 8;
  static constexpr int kRows = Own::kM / kLanesM, kColumns = Own::kN / kLanesN;
  static constexpr int kGroupM = kLinesA ? 1 : greatest_common_divisor(kRows, 16 / sizeof(Word));
  static constexpr int kGroupN = kLinesB ? 1 : greatest_common_divisor(kColumns, 16 / sizeof(Word));
  static constexpr int kWords = kLinesA || kLinesB ? 16 / sizeof(Word) : 1, kStepK = kWords * Instruction::kK;
  static_assert(Own::kM % kLanesM == 0 && Own::kN % kLanesN == 0 &&
                Own::kK % (16 / sizeof(Word) * Instruction::kK) == 0);

 public:
  using A = A_;
  using B = B_;
  using E = Absent;
  using Block = Block_;
  using Accumulator = typename Instruction::Accumulator;
  static constexpr int kM = Own::kM, kN = Own::kN, kK = Own::kK, kSteps = kK / kStepK;
  static constexpr int kCompression = 1;

  struct Stage : Absent {
    using Metadata = Absent;
    Choose<kLinesA, SimtLines<Word, Block::kM, Block::kK>, SimtTile<A, Instruction, Block::kM, Block::kK>> a;
    Choose<kLinesB, SimtLines<Word, Block::kN, Block::kK>, SimtTile<B, Instruction, Block::kN, Block::kK>> b;
  };

  struct Fragments {
    Word a[kWords][kRows], b[kWords][kColumns];
  };

  static __device__ Fragments load(Stage& stage, int row, int column, int k, int step) {
    Fragments fragments;
    load_words<kLinesA, kGroupM, kLanesM>(fragments.a, stage.a, {row + row_of(0), k}, step * kStepK);
    load_words<kLinesB, kGroupN, kLanesN>(fragments.b, stage.b, {column + column_of(0), k}, step * kStepK);
    return fragments;
  }

  // The inner loop goes to and fro, so each instruction shares an operand with the last, and reads one fewer.
  __device__ void multiply(const Fragments& __restrict__ fragments) __restrict__ {
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
#pragma unroll
        for (int turn = 0; turn < kColumns; ++turn) {
          const int j = i % 2 ? kColumns - 1 - turn : turn;
          sums_[i][j] = Instruction::multiply_add(fragments.a[word][i], fragments.b[word][j], sums_[i][j]);
        }
      }
    }
  }

  __device__ void end_turn() const {}

  // Adds the other's sums, each times scale(row, column), and clears them.
  template <class Scale>
  __device__ void take_scaled(SimtWarp& other, Scale scale) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns; ++j) sums_[i][j] += other.sums_[i][j] * scale(row_of(i), column_of(j));
    }
    other = {};
  }

  // Calls visit(row, column, sums) for each of this thread's runs of neighbours along the axis that kMajor makes
  // fastest.
  template <Major kMajor, class Visit>
  __device__ void for_each_run(Visit visit) const {
    constexpr bool kAlongN = kMajor == Major::row;
#pragma unroll
    for (int i = 0; i < kRows; i += kAlongN ? 1 : kGroupM) {
#pragma unroll
      for (int j = 0; j < kColumns; j += kAlongN ? kGroupN : 1) {
        Sums<Accumulator, kAlongN ? kGroupN : kGroupM> run;
#pragma unroll
        for (int e = 0; e < run.kSize; ++e)
          run.values[e] = convert<Accumulator>(copy_of(kAlongN ? sums_[i][j + e] : sums_[i + e][j]));
        visit(row_of(i), column_of(j), run);
      }
    }
  }

 private:
  // In another register. A wide store would tie each sum to the bank of its own factor, and stall every multiply-add.
  static __device__ Sum copy_of(Sum sum) {
    if constexpr (is_same<Sum, f32> || is_same<Sum, cf32>) sum += Sum{};
    return sum;
  }

  // Every four lanes share two rows and two columns, which lets shared memory serve a 16-byte load in two passes.
  static __device__ int row_of(int i) {
    const int lane = threadIdx.x % 2 + threadIdx.x % 32 / 16 * 2;
    return (i / kGroupM * kLanesM + lane) * kGroupM + i % kGroupM;
  }

  static __device__ int column_of(int j) {
    const int lane = threadIdx.x / 2 % kLanesN;
    return (j / kGroupN * kLanesN + lane) * kGroupN + j % kGroupN;
  }

  template <bool kLines, int kGroup, int kLanes, int kCount, class Tile>
  static __device__ void load_words(Word (&to)[kWords][kCount], Tile& tile, Place at, int ahead) {
#pragma unroll
    for (int i = 0; i < kCount; i += kGroup) {
      if constexpr (kLines) {
        const auto run = Packed<Word, kWords>::load(tile.locate(at, {i * kLanes, ahead}));
#pragma unroll
        for (int word = 0; word < kWords; ++word) to[word][i] = run.get(word);
      } else {
#pragma unroll
        for (int word = 0; word < kWords; ++word) {
          const auto group = Packed<Word, kGroup>::load(tile.locate(at, {i * kLanes, ahead + word * Instruction::kK}));
          memcpy(to[word] + i, &group, sizeof group);
        }
      }
    }
  }

  Sum sums_[kRows][kColumns] = {};
};

}  // namespace kb::tiled
