// How one step of an operand lies in shared memory: how TMA puts it there, and how wgmma is told to read it.
#pragma once
#include "config.cuh"
#include "ptx.cuh"
#include "wgmma.cuh"

namespace kb::hopper {

// The blocks that need the same tile each load a share of every box, and send it to all of them.
struct Sharing {
  int place;
  unsigned short blocks;
};

// TMA is slow to fill lines with zeros, so a second map has a box that ends at the operand's last row.
struct EdgedMap {
  TensorMap whole, edge;
};
__device__ inline void prefetch(const EdgedMap& maps) { prefetch(maps.whole), prefetch(maps.edge); }

// If it is Trimmed, rows past the edge are not loaded. They feed only sums that are never stored.
template <int Rows, int Depth, bool Transposed, int kLineBytes, int BoxLines, int Sharers, bool Batched, bool Woven,
          bool Trimmed, Eviction kEviction>
struct Operand {
  // A line is a run of contiguous elements: along K, or along the rows when the operand is transposed.
  static constexpr int kLine = kLineBytes / kInputBytes;
  static constexpr int kBoxes = ceil_div(Transposed ? Rows : Depth, kLine);
  static constexpr int kBoxBytes = (Transposed ? Depth : Rows) * kLineBytes;
  static constexpr int kBytes = kBoxes * kBoxBytes;
  static constexpr int kBandBytes = kBandRows * (Transposed ? Depth * kInputBytes : kLineBytes);  // in one piece
  static_assert(kBoxBytes % 1024 == 0 && (Sharers == 1 || BoxLines % 8 == 0), "a swizzle pattern is never cut");

  // That one call of load() by each sharer brings. `left` is the operand's rows from the tile's first on.
  __device__ static int loaded_bytes(int left) {
    const int boxes = Trimmed && Transposed ? smaller(ceil_div(max(left, 0), kLine), kBoxes) : kBoxes;
    return boxes * (Trimmed && !Transposed ? smaller(max(left, 0), Rows) : Sharers * BoxLines) * kLineBytes;
  }

  __device__ static void load(SharedAddress tile, const EdgedMap& maps, int row, int left, int step, int batch,
                              Sharing sharing, Barrier done, int = 0) {
    const int lines = left - sharing.place * BoxLines;
    if (lines > 0) load(tile, lines < BoxLines ? maps.edge : maps.whole, row, left, step, batch, sharing, done);
  }

  // All of the tile, unless it is ragged. Then `skip` is the lines that earlier calls loaded.
  template <class Map>
  __device__ static void load(SharedAddress tile, const Map& map, int row, int left, int step, int batch,
                              Sharing sharing, Barrier done, int skip = 0) {
    const int first_line = skip + sharing.place * BoxLines, k = step * Depth;
#pragma unroll
    for (int box = 0; box < kBoxes; ++box) {
      if (Trimmed && Transposed && box * kLine >= left) break;
      const SharedAddress to = tile + box * kBoxBytes + first_line * kLineBytes;
      const Corner at{(Transposed ? row : k) + box * kLine, (Transposed ? k : row) + first_line, Batched ? batch : 0};
      if constexpr (Woven && Sharers > 1) multicast_woven_box(to, map, at, done, kEviction, sharing.blocks);
      else if constexpr (Woven) load_woven_box(to, map, at, done, kEviction);
      else if constexpr (Sharers > 1) multicast_box(to, map, at, done, kEviction, sharing.blocks);
      else load_box(to, map, at, done, kEviction);
    }
  }

  // The blocks bring all of a narrow operand to L2 between them. Its lines run along K.
  __device__ static void prefetch_whole(const TensorMap& map, int rows) {
    const unsigned down = ceil_div(rows, BoxLines);
#pragma unroll 1
    for (unsigned box = blockIdx.x; box < down * ceil_div(kK, kLine); box += gridDim.x)
      prefetch_box(map, {int(box / down * kLine), int(box % down * BoxLines), 0});
  }
  __device__ static void prefetch_whole(const EdgedMap& maps, int rows) { prefetch_whole(maps.whole, rows); }

  // wgmma transposes only 16-bit operands. For one of 32 bits, this is the thread's part of 64 rows and 8 of K.
  __device__ __forceinline__ static Words read(const char* tile, int band_row, int k) {
    const unsigned row = band_row + fragment_row(threadIdx.x);
    const auto word = [&](unsigned down, unsigned ahead) {
      const unsigned line = threadIdx.x % 4 + ahead, byte = (row % kLine + down) * 4 ^ line * 16;
      return *reinterpret_cast<const unsigned*>(tile + row / kLine * kBoxBytes + (k + line) * kLineBytes + byte);
    };
    return {word(0, 0), word(8, 0), word(0, 4), word(8, 4)};
  }

  // `tile` counts 16-byte units, and `row` is a multiple of 64, or of 8 if lines run along K.
  __device__ static Descriptor descriptor(unsigned tile, int row, int k) {
    const int along = Transposed ? row : k, line = Transposed ? k : row;
    const int offset = along / kLine * (kBoxBytes / 16) + line * (kLineBytes / 16) + along % kLine * kInputBytes / 16;
    return describe<kLineBytes>(tile + offset, Transposed ? kBoxBytes : 16, 8 * kLineBytes);
  }
};

constexpr int kCompression = kSparse ? 2 : 1;
using OperandA = Operand<kTileM, kTileK / kCompression, A_TRANSPOSED, A_LINE_BYTES, A_BOX_LINES, kClusterN, A_BATCHED,
                         kGatedRows, A_TRIMMED, Eviction::A_EVICTION>;
using OperandB = Operand<kTileN, kTileK, B_TRANSPOSED, B_LINE_BYTES, B_BOX_LINES, kClusterM, B_BATCHED, kGatedColumns,
                         B_TRIMMED, Eviction::B_EVICTION>;

static_assert((!B_TRANSPOSED || kInputBytes == 2) && (!kAInRegisters || A_LINE_BYTES == 128));

// 2:4 metadata in logical order: a 16-bit word for each 16 of K. TMA's narrowest box holds 128 of K, so a step of 64
// loads its neighbour's words too.
struct LogicalMetadata {
  static constexpr int kWords = 8, kLineBytes = 2 * kWords;
  static constexpr int kLoadedBytes = kSparse ? kTileM * kLineBytes : 0;
  static constexpr int kBytes = round_up(kLoadedBytes, 1024);
  static_assert(!kSparse || kTileK == 64 || kTileK == 128);

  __device__ static void load(SharedAddress tile, const TensorMap& map, int row, int step, int batch, Barrier done) {
    load_box(tile, map, {step * kTileK / 128 * kWords, row, E_BATCHED ? batch : 0}, done, Eviction::kNormal);
  }

  // This thread's register for the two wgmmas that cover 64 of K from `k`: one word from each of its two rows.
  __device__ static unsigned read(const char* tile, int band_row, int k) {
    const int lane = threadIdx.x % 32, row = band_row + threadIdx.x % kWarpgroup / 32 * 16 + lane / 4;
    const auto* word = reinterpret_cast<const unsigned short*>(tile) + row * kWords + k % 128 / 16 + lane % 4;
    return valid(word[0]) | valid(word[8 * kWords]) << 16;
  }

 private:
  // Past an edge TMA supplies zeros, which are no valid pattern.
  __device__ static unsigned valid(unsigned word) { return (kM % kTileM || kK % kTileK) && !word ? 0x4444 : word; }
};

// 2:4 metadata after order_metadata (repack.cu): a register for each thread, band and 64 of K.
struct OrderedMetadata {
  static constexpr int kInStep = ceil_div(kTileK, 64), kTileBands = kTileM / kBandRows;
  static constexpr int kLoadedBytes = kTileBands * kInStep * kWarpgroup * 4;
  static constexpr int kBytes = round_up(kLoadedBytes, 1024);

  __device__ static void load(SharedAddress tile, const TensorMap& map, int row, int step, int batch, Barrier done) {
    constexpr int kBandsInBatch = round_up(kM, kTileM * kClusterM) / kBandRows;
    const int band = (E_BATCHED ? batch * kBandsInBatch : 0) + row / kBandRows;
    load_box(tile, map, {0, step * kInStep, band}, done, Eviction::kNormal);
  }

  __device__ static unsigned read(const char* tile, int band_row, int k) {
    const int index = band_row / kBandRows * kInStep + unsigned(k) / 64 % kInStep;
    return reinterpret_cast<const unsigned*>(tile)[index * kWarpgroup + threadIdx.x % kWarpgroup];
  }
};

using Metadata = Choose<E_ORDERED, OrderedMetadata, LogicalMetadata>;

}  // namespace kb::hopper
