// Compares a computed tensor of type T with an expected one of type E.
#include "judge.cuh"
#include "memory.cuh"
#include "walk.cuh"

namespace kb {

constexpr int kFirstMismatches = 10;
constexpr int kMapCells = 32;

// Of the tensor, slowest axis first. Only the second pass, over a tensor that failed, is given one.
struct Shape {
  Index rank;
  Index extent[kMaxAxes];
};

// Starts as zeros, so each minimum is kept as the maximum of its complement.
struct Report {
  u64 mismatches, max_abs_error, max_rel_error;  // a double that is not negative sorts as its bits do
  u64 unwritten, allowance_used;
  u64 first[kFirstMismatches];
  u64 lowest[kMaxAxes], highest[kMaxAxes];
  u64 map[kMapCells][kMapCells];
};

__device__ inline void raise_to(u64* most, u64 value) {
  if (value > *static_cast<volatile u64*>(most)) atomicMax(most, value);
}

__device__ inline void record_mismatch(Report* report, const Shape& shape, Index index) {
  // Each slot keeps the better of two and hands the other on, so the list ends sorted whatever the order of arrival.
  u64 candidate = ~u64(index);
  if (candidate > *static_cast<volatile u64*>(&report->first[kFirstMismatches - 1])) {
#pragma unroll 1
    for (int slot = 0; slot < kFirstMismatches && candidate; ++slot) {
      const u64 held = atomicMax(&report->first[slot], candidate);
      candidate = held < candidate ? held : candidate;
    }
  }
  Index row = 0, column = 0;
#pragma unroll 1
  for (int axis = int(shape.rank) - 1; axis >= 0; --axis) {
    const Index extent = shape.extent[axis], position = index % extent;
    index /= extent;
    raise_to(&report->lowest[axis], ~u64(position));
    raise_to(&report->highest[axis], position);
    const Index cell = extent > kMapCells ? position * kMapCells / extent : position;
    if (axis == shape.rank - 1) column = cell;
    if (axis == shape.rank - 2) row = cell;
  }
  atomicAdd(&report->map[row][column], 1ull);
}

// A run is 16 bytes of the wider type.
template <class T, class E>
__global__ void __launch_bounds__(256, 4)
    compare(Report* report, const u8* computed, const u8* expected, const __grid_constant__ Walk walk,
            const __grid_constant__ Rule rule, const __grid_constant__ Shape shape) {
  using ComputedPart = typename Traits<T>::Part;
  using ExpectedPart = typename Traits<E>::Part;
  constexpr int kParts = Traits<T>::kIsComplex ? 2 : 1;
  constexpr int kElements = 128 / bits_of<E>;
  constexpr bool kHasPackets = kElements * bits_of<T> >= 8;
  const WalkAxis& along = walk.along;
  const Index end = along.start + along.length;
  Judge<ComputedPart, ExpectedPart> judge{rule};
  u64 mismatches = 0, unwritten = 0;

  for_each_index(0, walk.items, [&](Index item) {
    const Line line = walk.locate(item);
    const Index first = along.start + line.run * kElements;

    if constexpr (kHasPackets) {
      using Computed = Packet<bits_of<ComputedPart>, kElements * kParts>;
      using Expected = Packet<bits_of<ExpectedPart>, kElements * kParts>;
      const Index here = line.offset[0] + first, there = line.offset[1] + first;
      if (first + kElements <= end && along.is_dense(0) && along.is_dense(1) &&
          Computed::is_aligned(computed, here * kParts) && Expected::is_aligned(expected, there * kParts)) {
        const Computed ours = Computed::load(computed, here * kParts);
        const Expected theirs = Expected::load(expected, there * kParts);
        bool all_pass = true;
        if constexpr (is_same<T, E> && Traits<T>::kIsInteger) {
          all_pass = ours.bytes.low == theirs.bytes.low && ours.bytes.high == theirs.bytes.high;
        } else {
#pragma unroll
          for (int slot = 0; slot < kElements * kParts; ++slot) {
            if constexpr (is_same<T, E>) all_pass &= judge.surely_passes(ours.get(slot), theirs.get(slot));
            else all_pass &= judge.passes(ours.get(slot), theirs.get(slot), there + slot / kParts);
          }
        }
        if (all_pass) return;
      }
    }

#pragma unroll 1
    for (Index position = first; position < first + kElements && position < end; ++position) {
      const Index here = line.offset[0] + along.offset(0, position), there = line.offset[1] + along.offset(1, position);
      bool passes = true, holds_poison = false;
#pragma unroll 1
      for (int part = 0; part < kParts; ++part) {
        const u64 bits = load_bits(computed, here * kParts + part, bits_of<ComputedPart>);
        passes &= judge.passes(bits, load_bits(expected, there * kParts + part, bits_of<ExpectedPart>), there);
        holds_poison |= rule.has_poison && bits == rule.poison;
      }
      if (passes) continue;
      ++mismatches;
      unwritten += holds_poison;
      if (shape.rank) record_mismatch(report, shape, line.index + position * along.step);
    }
  });

  reduce_add(&report->mismatches, mismatches);
  reduce_add(&report->unwritten, unwritten);
  reduce_max(&report->max_abs_error, to_bits(f64(judge.max_abs_error)));
  reduce_max(&report->max_rel_error, to_bits(f64(judge.max_rel_error)));
  reduce_max(&report->allowance_used, to_bits(f64(judge.allowance_used)));
}

}  // namespace kb
