// Moves a range of logical indices between a tensor and a flat buffer that gives each element at least a byte.
#include "memory.cuh"
#include "walk.cuh"

namespace kb {

struct Chunk {
  Index start, end;
  int width, parts;  // bits in a part; parts in an element
  Index into_tensor;
};

// The walk is in logical order, with runs of one element.
__global__ void transfer(u8* tensor, u8* flat, const __grid_constant__ Walk walk, Chunk chunk) {
  const int flat_width = chunk.width < 8 ? 8 : chunk.width;
  for_each_index(chunk.start, chunk.end, [&](Index index) {
    const Line line = walk.locate(index);
    for (int part = 0; part < chunk.parts; ++part) {
      const Index here = (line.offset[0] + walk.along.offset(0, line.run)) * chunk.parts + part;
      const Index there = (index - chunk.start) * chunk.parts + part;
      if (chunk.into_tensor) store_bits(tensor, here, chunk.width, load_bits(flat, there, flat_width));
      else store_bits(flat, there, flat_width, load_bits(tensor, here, chunk.width));
    }
  });
}

}  // namespace kb
