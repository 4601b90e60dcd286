// Sums a hash of each value and its logical index, so that the order of memory does not matter.
#include "memory.cuh"
#include "walk.cuh"

namespace kb {

struct Format {
  u64 value_mask;      // the bits that are part of a value
  u64 magnitude_mask;  // those without the sign; 0 for an integer
  u64 last_number;     // greater magnitudes are NaN
  int width, parts;    // bits in a part; parts in an element
};

constexpr u64 kSaltStep = 0x9e3779b97f4a7c15ull;  // a part's salt is its logical index times this

template <class Word>
__device__ inline u64 hash_part(const Format& format, Word bits, u64 salt) {
  const bool is_nan = (bits & Word(format.magnitude_mask)) > Word(format.last_number);
  const Word value = is_nan ? Word(format.magnitude_mask) : bits & Word(format.value_mask);
  u64 mixed = value * 0xbf58476d1ce4e5b9ull + salt;
  mixed = (mixed ^ mixed >> 32) * 0x94d049bb133111ebull;
  return mixed ^ mixed >> 32;
}

// A run is 16 bytes of one line.
template <int Width>
__device__ inline u64 hash_runs(const u8* tensor, const Walk& walk, const Format& format) {
  constexpr int kCount = 128 / Width;
  using Run = Packet<Width, kCount>;
  const WalkAxis& along = walk.along;
  u64 sum = 0;
  for_each_index(0, walk.items, [&](Index item) {
    const Line line = walk.locate(item);
    const Index first = line.run * kCount;
    if (first + kCount <= along.length && along.is_dense(0) && Run::is_aligned(tensor, line.offset[0] + first)) {
      const Run run = Run::load(tensor, line.offset[0] + first);
      u64 salt = (line.index + first * along.step) * kSaltStep;
#pragma unroll
      for (int slot = 0; slot < kCount; ++slot, salt += along.step * kSaltStep) {
        sum += hash_part(format, u32(run.get(slot)), salt);
      }
      return;
    }
#pragma unroll 1
    for (Index position = first; position < first + kCount && position < along.length; ++position) {
      const u32 bits = u32(load_bits(tensor, line.offset[0] + along.offset(0, position), Width));
      sum += hash_part(format, bits, (line.index + position * along.step) * kSaltStep);
    }
  });
  return sum;
}

// Any type but the three common widths: a run is one element.
__device__ inline u64 hash_elements(const u8* tensor, const Walk& walk, const Format& format) {
  u64 sum = 0;
  for_each_index(0, walk.items, [&](Index item) {
    const Line line = walk.locate(item);
    const Index offset = line.offset[0] + walk.along.offset(0, line.run);
    const Index index = line.index + line.run * walk.along.step;
    for (int part = 0; part < format.parts; ++part) {
      const u64 bits = load_bits(tensor, offset * format.parts + part, format.width);
      sum += hash_part(format, bits, (index * format.parts + part) * kSaltStep);
    }
  });
  return sum;
}

__global__ void checksum(u64* total, const u8* tensor, const __grid_constant__ Walk walk, Format format) {
  const int bits = format.width * format.parts;
  reduce_add(total, bits == 8    ? hash_runs<8>(tensor, walk, format)
                    : bits == 16 ? hash_runs<16>(tensor, walk, format)
                    : bits == 32 ? hash_runs<32>(tensor, walk, format)
                                 : hash_elements(tensor, walk, format));
}

}  // namespace kb
