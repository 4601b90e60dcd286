// The wgmma instruction that this variant uses. Its name and operand list have to be pasted together as text.
#pragma once
#include "config.cuh"
#include "ptx.cuh"
#include "register_lists.cuh"

#define TEXT_OF(x) #x
#define TEXT(x) TEXT_OF(x)
#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)

#define ACCUMULATOR_f32 1
#define ACCUMULATOR_s32 2
#define ACCUMULATOR_f16 3
#define ACCUMULATES_IN(type) (PASTE(ACCUMULATOR_, ACCUMULATOR) == ACCUMULATOR_##type)

#if ACCUMULATES_IN(f32)
#define OPERAND(number) "+f"(sums[number - 4])
#else
#define OPERAND(number) "+r"(sums[number - 4])
#endif
#define FOUR_OPERANDS(a, b, c, d) , OPERAND(a), OPERAND(b), OPERAND(c), OPERAND(d)
#define FOUR_NAMES(a, b, c, d) "%" #a ", %" #b ", %" #c ", %" #d
#define FOUR_MORE_NAMES(a, b, c, d) ", " FOUR_NAMES(a, b, c, d)

#if SPARSE
#define WGMMA "wgmma.mma_async.sp"
#else
#define WGMMA "wgmma.mma_async"
#endif

// Floats take a sign for each operand, and 16-bit floats a transposition too.
#if INPUT_BYTES == 2
#define MODIFIERS ", 1, 1, " TEXT(A_TRANSPOSED) ", " TEXT(B_TRANSPOSED)
#elif ACCUMULATES_IN(s32)
#define MODIFIERS ""
#else
#define MODIFIERS ", 1, 1"
#endif

// Operand 0 is A's descriptor, and 3 is sparse metadata. An A in registers takes both, for two words each.
#define A_IN_REGISTERS (A_TRANSPOSED && INPUT_BYTES == 4)
#if A_IN_REGISTERS
#define UNPACK_A ".reg .b32 a<4>; mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %3; "
#define OPERAND_A "{a0, a1, a2, a3}"
#define OPERAND_3 "+l"(extra)
#else
#define UNPACK_A ""
#define OPERAND_A "%0"
#define OPERAND_3 "+r"(extra)
#endif

#define ISSUE_WGMMA(columns, registers, metadata_operands)                                                     \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; " UNPACK_A WGMMA ".sync.aligned.m64n" TEXT(columns) "k"   \
               TEXT(INSTRUCTION_K) "." TEXT(ACCUMULATOR) "." TEXT(A_TYPE) "." TEXT(B_TYPE)                     \
               " {" PASTE(REGISTERS_, registers)(FOUR_NAMES, FOUR_MORE_NAMES) "}, " OPERAND_A ", %1, "         \
               metadata_operands "p" MODIFIERS ";}"                                                            \
               : "+l"(a), "+l"(b), "+r"(accumulate), OPERAND_3                                                 \
                 PASTE(REGISTERS_, registers)(FOUR_OPERANDS, FOUR_OPERANDS))
#define IF_WIDTH(columns, registers) if constexpr (Width == columns) ISSUE_WGMMA(columns, registers, "")

namespace kb::hopper {

using Descriptor = unsigned long long;
constexpr int kInstructionK = INSTRUCTION_K;
constexpr bool kHalfSums = ACCUMULATES_IN(f16);  // two to a register

#if ACCUMULATES_IN(f32)
using Register = float;
#else
using Register = int;
#endif

#if ACCUMULATES_IN(s32)
using Sum = int;
#else
using Sum = float;
#endif

constexpr bool kAInRegisters = A_IN_REGISTERS;
struct Words {
  u64 front, back;

  Words() = default;
  __device__ Words(unsigned a, unsigned b, unsigned c, unsigned d) : front(pack_words(a, b)), back(pack_words(c, d)) {}
};

// One thread's 2 x 2 sums within 8 columns of a band.
constexpr int kFragmentRegisters = kHalfSums ? 2 : 4;
struct alignas(4 * kFragmentRegisters) Fragment {
  Register sums[kFragmentRegisters];
};

// One thread's part of a 64 x kTileN band of the tile.
struct Band {
  Register sums[BAND_REGISTERS];

  // For sparse A, lanes 0 and 1 of every four supply the metadata, or lanes 2 and 3 if `upper_lanes` is set.
  template <int Width, class Extra>
  __device__ __forceinline__ void multiply(u64 a, Descriptor b, int accumulate, Extra extra, bool upper_lanes) {
#if SPARSE
    if (upper_lanes) ISSUE_WGMMA(TILE_N, BAND_REGISTERS, "%3, 1, ");
    else ISSUE_WGMMA(TILE_N, BAND_REGISTERS, "%3, 0, ");
#elif WIDTH_STEP == TILE_N
    static_assert(Width == WGMMA_N);
    ISSUE_WGMMA(WGMMA_N, WGMMA_REGISTERS, "");
#else
    IF_WIDTH(16, 8); IF_WIDTH(32, 16); IF_WIDTH(48, 24); IF_WIDTH(64, 32); IF_WIDTH(80, 40); IF_WIDTH(96, 48);
    IF_WIDTH(112, 56); IF_WIDTH(128, 64); IF_WIDTH(144, 72); IF_WIDTH(160, 80); IF_WIDTH(176, 88); IF_WIDTH(192, 96);
    IF_WIDTH(208, 104); IF_WIDTH(224, 112); IF_WIDTH(240, 120); IF_WIDTH(256, 128);
    static_assert(Width % 16 == 0 && !kHalfSums);
#endif
  }

  // Keeps the compiler from moving any use of the sums across this point: it cannot see that wgmma is asynchronous.
  template <int Width = kTileN> __device__ __forceinline__ void pin() {
#pragma unroll
    for (int i = 0; i < BAND_REGISTERS * Width / kTileN; ++i) asm volatile("" : OPERAND(i + 4)::"memory");
  }

  __device__ __forceinline__ Sum operator[](int i) const {
    if constexpr (kHalfSums) return float(from_bits<f16>(unsigned(sums[i / 2]) >> i % 2 * 16));
    else return sums[i];
  }
};

__device__ inline void begin_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_wgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending> __device__ inline void wait_for_wgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// `start` counts 16-byte units. `leading` and `stride` are in bytes, as the PTX ISA defines them for a swizzled matrix.
template <int Swizzle> __device__ inline Descriptor describe(unsigned start, int leading, int stride) {
  static_assert(Swizzle == 32 || Swizzle == 64 || Swizzle == 128);
  constexpr unsigned kMode = Swizzle == 128 ? 1 : Swizzle == 64 ? 2 : 3;
  const unsigned low = start + (leading >> 4 << 16), high = stride >> 4 | kMode << 30;
  return Descriptor(high) << 32 | low;
}

}  // namespace kb::hopper
