// From sums to elements of D: scales, alpha, beta, the bias, the activation, gating, and one rounding.
#pragma once
#include "boxes.cuh"
#include "split_k.cuh"

namespace kb::hopper {

template <class T, long long RowStride, long long ColumnStride, long long BatchStride> struct Matrix {
  static constexpr bool kAlignedPairs = ColumnStride == 1 && (RowStride | BatchStride | kN) % 2 == 0 && !kRaggedColumns;
  T* data;

  template <class Order = ROWS> __device__ T* at(int batch, int row, int column) const {
    if constexpr (Order::kScattered) return data + (Order::place(batch, row) * RowStride + column * ColumnStride);
    else return data + (batch * BatchStride + row * RowStride + column * ColumnStride);
  }
};

// A thread's pairs of sums are counted along a band: the upper of each fragment, and then the lower. These place one
// within the tile.
__device__ __forceinline__ int row_of(const Accumulator& sums, int band, int pair) {
  return sums.first_row() + band * kBandRows + fragment_row(threadIdx.x) + pair % 2 * 8;
}
__device__ __forceinline__ int column_of(int pair) { return pair / 2 * 8 + fragment_column(threadIdx.x); }

__device__ __forceinline__ bool holds(Tile tile, int row, int column) {
  constexpr bool kWholeRows = kM % (kTileM * kClusterM) == 0 && !kRaggedRows;
  constexpr bool kWholeColumns = kN % (kTileN * kClusterN) == 0 && !kRaggedColumns;
  if constexpr (ROWS::kScattered)
    if (!has_row(tile.batch, tile.row + row)) return false;
  return (kTileM % kBandRows == 0 || row < kTileM) && (kWholeRows || tile.row + row < tile.end_row()) &&
         (kWholeColumns || tile.column + column < tile.end_column());
}

constexpr bool kReadsC = kHasBeta && !kStagesC;

// A C that cannot come through the ring is fetched while the tile is summed: into registers if there are enough, and
// else as far as L2.
template <class Source> class Addend {
 public:
  __device__ explicit Addend(const ElementC* c) : c_{c} {}

  __device__ __forceinline__ void fetch(const Accumulator& sums, Tile tile) {
    if constexpr (kIsHeld) {
#pragma unroll
      for (int band = 0; band < kBands; ++band)
#pragma unroll
        for (int pair = 0; pair < 2 * kFragments; ++pair)
          if (owns(band * kFragments + pair / 2)) held_[band][pair] = load(sums, tile, band, pair);
    } else if constexpr (kReadsC && (kStridesC.row == 1 || kStridesC.column == 1)) {
      prefetch_lines(tile);
    }
  }

  __device__ __forceinline__ Pair<ElementC> get(const Accumulator& sums, Tile tile, int band, int pair) const {
    const Raw raw = kIsHeld ? held_[band][pair] : load(sums, tile, band, pair);
    if constexpr (kIsPacked) return bit_cast<Pair<ElementC>>(raw);
    else return {raw.first, raw.second};
  }

 private:
  static constexpr bool kIsHeld = HOLDS_C, kIsPacked = Source::kAlignedPairs && sizeof(ElementC) <= 4;
  static constexpr long long kColumnStride = kStridesC.column;

  // As it is loaded. To pack or unpack it would be to wait for it.
  struct Apart {
    ElementC first, second;
  };
  using Raw = Choose<kIsPacked, Encoding<Pair<ElementC>>, Apart>;

  __device__ __forceinline__ Raw load(const Accumulator& sums, Tile tile, int band, int pair) const {
    const int row = row_of(sums, band, pair), column = column_of(pair);
    const ElementC* from = c_.at(tile.batch, source_row(tile.row + row), source_column(tile.column + column));
    Raw raw{};
    if (!kReadsC || !holds(tile, row, column)) return raw;
    if constexpr (kIsPacked) {
      raw = *reinterpret_cast<const Raw*>(from);
    } else {
      raw.first = from[0];
      if (holds(tile, row, column + 1)) raw.second = from[kColumnStride];
    }
    return raw;
  }

  __device__ __forceinline__ void prefetch_lines(Tile tile) const {
    constexpr bool kAlongRows = kStridesC.column == 1;
    constexpr int kRun = 64 / sizeof(ElementC), kRuns = ceil_div(kAlongRows ? kTileN : kTileM, kRun);
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < kRuns * (kAlongRows ? kTileM : kTileN); i += kConsumerThreads) {
      const int line = i / kRuns, along = i % kRuns * kRun;
      const int row = kAlongRows ? line : along, column = kAlongRows ? along : line;
      if (holds(tile, row, column))
        prefetch_to_l2(c_.at(tile.batch, source_row(tile.row + row), source_column(tile.column + column)));
    }
  }

  const Source c_;
  Raw held_[kBands][2 * kFragments];
};

class Output {
 public:
  const Matrix<ElementD, kStridesD.row, kStridesD.column, kStridesD.batch> d;

  __device__ Output(const Call& call, const ElementC* c, ElementD* d, const Vectors& vectors)
      : d{d}, call_(call), c_(c), vectors_(vectors) {}

  // Before the tile is summed.
  __device__ __forceinline__ void prepare(const Accumulator& sums, Tile tile) {
    c_.fetch(sums, tile);
    if constexpr (!kBlockScaled) {
      row_scale_.load(vectors_.row_scale, tile, sums.first_row());
      column_scale_.load(vectors_.column_scale, tile);
    }
    row_bias_.load(vectors_.row_bias, tile, sums.first_row());
    column_bias_.load(vectors_.column_bias, tile);
  }

  // One of D's pairs. The whole warp must call it.
  __device__ __forceinline__ Pair<ElementD> finish(const Accumulator& sums, Tile tile, int band, int pair) const {
    const Pair<Scale> gate = linear(sums, tile, band, gate_of(pair));
    Pair<Scale> result{activate<kActivation, ElementD>(gate.first), activate<kActivation, ElementD>(gate.second)};
    if constexpr (kGated) {
      const Pair<Scale> value = linear(sums, tile, band, gate_of(pair) + (kGatedRows ? 1 : 2));
      result = {result.first * value.first, result.second * value.second};
    }
    return round(result.first, result.second);
  }

  // Straight from registers.
  __device__ __forceinline__ void store(const Accumulator& sums, Tile tile, int band, int pair) const {
    const Pair<ElementD> result = finish(sums, tile, band, pair);
    const int row = row_of(sums, band, gate_of(pair)), column = column_of(gate_of(pair));
    if (!holds(tile, row, column)) return;
    ElementD* to = d.at(tile.batch, source_row(tile.row + row), source_column(tile.column + column));
    if constexpr (decltype(d)::kAlignedPairs) {
      *reinterpret_cast<Pair<ElementD>*>(to) = result;
    } else {
      to[0] = result.first;
      if (holds(tile, row, column + 1)) to[kColumnStrideD] = result.second;
    }
  }

  // The pair of sums that one of D's comes from, or its gate.
  __device__ static constexpr int gate_of(int pair) {
    return kGatedRows ? 2 * pair : kGatedColumns ? pair / 2 * 4 + pair % 2 : pair;
  }

 private:
  using Scale = SCALE_TYPE;
  static constexpr long long kColumnStrideD = kStridesD.column;

  // Everything before the activation, for a pair of sums.
  __device__ __forceinline__ Pair<Scale> linear(const Accumulator& sums, Tile tile, int band, int pair) const {
    const Pair<ElementC> old = c_.get(sums, tile, band, pair);
    return {linear(sums.band(band)[2 * pair], old.first, band, pair, 0),
            linear(sums.band(band)[2 * pair + 1], old.second, band, pair, 1)};
  }

  __device__ __forceinline__ Scale linear(Sum sum, ElementC old, int band, int pair, int second) const {
    Scale x = Scale(sum);
    if constexpr (RowScale::kIsGiven && !kBlockScaled) x *= call_.alpha * row_scale_.get<Scale>(band, pair % 2);
    else if constexpr (kHasAlpha && !kStagesC) x = call_.alpha * x;
    if constexpr (ColumnScale::kIsGiven && !kBlockScaled) x *= column_scale_.get<Scale>(pair / 2, second);
    if constexpr (kReadsC) x += call_.beta * convert<Scale>(old);
    if constexpr (RowBias::kIsGiven) x += row_bias_.get<Scale>(band, pair % 2);
    if constexpr (ColumnBias::kIsGiven) x += column_bias_.get<Scale>(pair / 2, second);
    return x;
  }

  template <class T> __device__ __forceinline__ static Pair<ElementD> round(T first, T second) {
    if constexpr (is_same<T, float> && (is_same<ElementD, bf16> || is_same<ElementD, f16>)) {
      return bit_cast<Pair<ElementD>>(is_same<ElementD, f16> ? round_to_f16_pair(first, second)
                                                             : round_to_bf16_pair(first, second));
    } else {
      return {convert<ElementD>(first), convert<ElementD>(second)};
    }
  }

  const Call& call_;
  Addend<Matrix<const ElementC, kStridesC.row, kStridesC.column, kStridesC.batch>> c_;
  const Vectors vectors_;
  RowValues<RowScale> row_scale_;
  ColumnValues<ColumnScale> column_scale_;
  RowValues<RowBias> row_bias_;
  ColumnValues<ColumnBias> column_bias_;
};

}  // namespace kb::hopper
