// Spreads poison over a tensor and its guard bands, or finds where the poison outside its elements has changed.
#include "memory.cuh"
#include "walk.cuh"

namespace kb {

// Offsets count parts of elements from the tensor's start.
struct Territory {
  u64 pattern;
  Index guard_words;     // 64-bit words in a guard band
  Index first_suspect;   // nothing from 0 up to here is padding
  Index capacity, end;   // where the second guard band starts and ends
  int width, parts;      // bits in a part; parts in an element
};

struct Trespass {
  u64 count;
  u64 nearest;  // the complement of its distance: from the tensor for a guard band, from the start for padding
};

struct Trespasses {
  Trespass before, padding, after;
};

// Each stride must step over the whole of the faster axes.
__device__ inline bool holds_element(const Walk& walk, Index offset) {
  Index room = 1;
#pragma unroll 1
  for (int a = walk.rank - 1; a >= 0; --a) {
    const WalkAxis& axis = walk.axes[a];
    const Index step = offset / axis.stride[0];
    const Index left = axis.length - step * axis.group[0];
    if (left <= 0) return false;
    if (axis.group[0] > 1) room = left < axis.group[0] ? left : axis.group[0];
    offset -= step * axis.stride[0];
  }
  return offset < room;
}

__device__ inline void note(Trespass& trespass, Index distance) {
  atomicAdd(&trespass.count, 1ull);
  atomicMax(&trespass.nearest, ~u64(distance));
}

// With no report to fill in, it spreads the poison. One kernel does both, so that there is one build.
__global__ void guards(Trespasses* report, u8* tensor, const __grid_constant__ Walk walk, Territory territory) {
  const int per_word = 64 / territory.width;
  const Index end_word = (territory.end + per_word - 1) / per_word;
  if (!report) {
    const SixteenBytes poison = {territory.pattern, territory.pattern};
    for_each_index(-territory.guard_words / 2, (end_word + 1) / 2,
                   [&](Index pair) { reinterpret_cast<SixteenBytes*>(tensor)[pair] = poison; });
    return;
  }

  const Index skipped = territory.first_suspect / per_word;
  for_each_index(-territory.guard_words, end_word - skipped, [&](Index item) {
    const Index word = item < 0 ? item : item + skipped;
    const u64 changed = reinterpret_cast<const u64*>(tensor)[word] ^ territory.pattern;
    if (!changed) return;
#pragma unroll 1
    for (int slot = 0; slot < per_word; ++slot) {
      if (!(changed >> slot * territory.width & low_bits(territory.width))) continue;
      const Index offset = word * per_word + slot;
      if (offset < 0) note(report->before, -offset - 1);
      else if (offset >= territory.capacity) note(report->after, offset - territory.capacity);
      else if (offset >= territory.first_suspect && !holds_element(walk, offset >> (territory.parts - 1))) {
        note(report->padding, offset);
      }
    }
  });
}

}  // namespace kb
