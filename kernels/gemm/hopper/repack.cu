// Copies an operand that TMA or wgmma cannot take as it is into a workspace of aligned lines.
// Each kernel lets the next launch start at once, and ends only after the launch before it has.
#include "ptx.cuh"

namespace kb::hopper {

constexpr int kRepackThreads = 256;

// Bytes `shift` to `shift + 15` of two neighbouring 16-byte words.
__device__ inline uint4 shift_down(uint4 low, uint4 high, unsigned shift) {
  unsigned w[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) w[i] = shift & 8 ? w[i + 2] : w[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) w[i] = shift & 4 ? w[i + 1] : w[i];
  const unsigned bits = shift % 4 * 8;
  return {__funnelshift_r(w[0], w[1], bits), __funnelshift_r(w[1], w[2], bits), __funnelshift_r(w[2], w[3], bits),
          __funnelshift_r(w[3], w[4], bits)};
}

// For contiguous lines that start anywhere. All sizes are in bytes. It loads only aligned words that hold a byte of
// the line; what they add past its end lands in the workspace's padding, which TMA never reads.
// With Lines = 0, the launch gives their number, and there is no batch.
template <long long LineBytes, long long Lines, long long Batch, long long LineStride, long long BatchStride,
          long long Pitch, int WordsEach>
__global__ void __launch_bounds__(kRepackThreads) align_lines(const void* source, void* workspace, long long given) {
  let_next_launch_start();
  constexpr unsigned long long kWordsInLine = (LineBytes + 15) / 16;
  const long long lines = Lines ? Lines : given;
  const unsigned long long word_count = kWordsInLine * lines * Batch;
  const long long bytes = (Batch - 1) * BatchStride + (lines - 1) * LineStride + LineBytes, whole_words = bytes / 16;
  const unsigned long long first = 1ull * blockIdx.x * WordsEach * kRepackThreads + threadIdx.x;
  uint4 words[WordsEach] = {};
  long long starts[WordsEach];
#pragma unroll
  for (int i = 0; i < WordsEach; ++i) {
    const auto word = min(first + i * kRepackThreads, word_count - 1), line = word / kWordsInLine;
    const long long byte = word % kWordsInLine * 16;
    const long long start = starts[i] =
        (Lines ? line / lines * BatchStride + line % lines * LineStride : line * LineStride) + byte;
    const int shift = start % 16;
    const bool straddles = shift > 0 && byte + 16 - shift < LineBytes;
    const auto load = [&](long long at) {
      return __ldg(static_cast<const uint4*>(source) + (bytes % 16 ? min(at, whole_words - 1) : at));
    };
    if (whole_words > 0) words[i] = shift_down(load(start / 16), load(start / 16 + straddles), shift);
  }
#pragma unroll
  for (int i = 0; i < WordsEach; ++i) {
    const auto word = first + i * kRepackThreads;
    if (word >= word_count) break;
    uint4* const to = static_cast<uint4*>(workspace) + word / kWordsInLine * (Pitch / 16) + word % kWordsInLine;
    *to = words[i];
    // The source ends within a word, which no load may cross.
    if (bytes % 16 && starts[i] + 16 > whole_words * 16) {
#pragma unroll
      for (int at = 0; at < 16; ++at)
        if (starts[i] + at < bytes)
          reinterpret_cast<char*>(to)[at] = __ldg(static_cast<const char*>(source) + starts[i] + at);
    }
  }
  wait_for_previous_launch();
}

// For any strides, in elements. Each block turns a 64 x 64 square, reading across the lines and writing along them.
template <class Element, int Length, int Lines, long long ElementStride, long long LineStride, long long BatchStride,
          long long Pitch>
__global__ void __launch_bounds__(kRepackThreads) gather_lines(const void* source, void* workspace) {
  let_next_launch_start();
  constexpr int kSide = 64, kInWord = 4 / sizeof(Element), kWordsInSide = kSide / kInWord;
  constexpr unsigned kAlong = (Length + kSide - 1) / kSide, kAcross = (Lines + kSide - 1) / kSide;
  __shared__ unsigned square[kSide][kWordsInSide + 1];
  const int first_line = blockIdx.x % kAcross * kSide, first_element = blockIdx.x / kAcross % kAlong * kSide;
  const long long batch = blockIdx.x / (kAcross * kAlong);

#pragma unroll
  for (int turn = 0; turn < kSide * kSide / kRepackThreads; ++turn) {
    const int line = threadIdx.x % kSide, element = turn * (kRepackThreads / kSide) + threadIdx.x / kSide;
    const long long at =
        batch * BatchStride + (first_line + line) * LineStride + (first_element + element) * ElementStride;
    const bool inside = first_line + line < Lines && first_element + element < Length;
    reinterpret_cast<Element*>(square[line])[element] = inside ? __ldg(static_cast<const Element*>(source) + at) : 0;
  }
  __syncthreads();
#pragma unroll
  for (int turn = 0; turn < kSide * kWordsInSide / kRepackThreads; ++turn) {
    const int word = threadIdx.x % kWordsInSide;
    const int line = turn * (kRepackThreads / kWordsInSide) + threadIdx.x / kWordsInSide;
    const long long at = (batch * Lines + first_line + line) * Pitch + first_element + word * kInWord;
    if (first_line + line < Lines && first_element + word * kInWord < Length)
      static_cast<unsigned*>(workspace)[at / kInWord] = square[line][word];
  }
  wait_for_previous_launch();
}

// Turns 2:4 metadata into the registers that wgmma.sp takes: for each band of 64 rows and each 64 of K, one for each
// thread of a warpgroup. A thread of this kernel makes four, so that its quad reads whole sectors. Sizes are in words.
template <int Rows, int Words, int Bands, int Steps, long long RowStride, long long WordStride, long long BatchStride>
__global__ void __launch_bounds__(128) order_metadata(const void* source, void* workspace) {
  let_next_launch_start();
  constexpr unsigned kEach = 4, kBlocksInBand = (Steps + kEach - 1) / kEach;
  constexpr unsigned kAnyValidWord = 0x4444;
  const long long band = blockIdx.x / kBlocksInBand;
  const int first_step = blockIdx.x % kBlocksInBand * kEach;
  const int row = band % Bands * 64 + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const auto word_at = [&](int row, int word) -> unsigned {
    const long long at = band / Bands * BatchStride + row * RowStride + word * WordStride;
    return row < Rows && word < Words ? __ldg(static_cast<const unsigned short*>(source) + at) : kAnyValidWord;
  };
  unsigned registers[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int word = (first_step + i) * 4 + threadIdx.x % 4;
    registers[i] = word_at(row, word) | word_at(row + 8, word) << 16;
  }
#pragma unroll
  for (int i = 0; i < kEach; ++i)
    if (first_step + i < Steps)
      static_cast<unsigned*>(workspace)[(band * Steps + first_step + i) * 128 + threadIdx.x] = registers[i];
  wait_for_previous_launch();
}

}  // namespace kb::hopper
