// Writes a fill's values to a tensor's logical elements, and to nothing else.
#include "values.cuh"
#include "walk.cuh"

namespace kb {

// A run is the part of one block of values that lies on one line, so each thread makes one block in any layout.
template <class T>
__global__ void fill(u8* tensor, const __grid_constant__ Walk walk, const __grid_constant__ Recipe recipe) {
  using Block = typename Values<T>::Block;
  constexpr int kParts = Values<T>::kParts;
  constexpr int kElements = Values<T>::kCount / kParts;
  const Values<T> values{recipe};
  const WalkAxis& along = walk.along;

  // The common fills of a contiguous tensor are bound by arithmetic, so each has a loop with nothing else in it.
  Index done = 0;
  const auto stream = [&](Recipe::Kind kind) {
    done = along.length / kElements;
    for_each_index(0, done, [&](Index number) {
      values.drawn(number, kind, false).store(tensor + number * (Block::kBits / 8), 0);
    });
  };
  if (walk.rank == 1 && along.is_dense(0) && Block::is_aligned(tensor, 0) && !values.is_thinned() && !recipe.grain) {
    if (recipe.kind == Recipe::kUniform) stream(Recipe::kUniform);
    if (recipe.kind == Recipe::kNormal) stream(Recipe::kNormal);
  }

  for_each_index(done, walk.items, [&](Index item) {
    const Line line = walk.locate(item);
    const Index number = Index(u64(line.index) / kElements) + line.run;
    const Index first = number * kElements - line.index;
    const Block block = values.block(number);
    const Index offset = (line.offset[0] + first * along.stride[0]) * kParts;
    if (first >= 0 && first + kElements <= along.length && along.group[0] == 1) {
      if (along.is_dense(0) && Block::is_aligned(tensor, offset)) return block.store(tensor, offset);
#pragma unroll
      for (int slot = 0; slot < Values<T>::kCount; ++slot) {
        const Index step = slot / kParts * along.stride[0] * kParts + slot % kParts;
        store_bits(tensor, offset + step, bits_of<T> / kParts, block.get(slot));
      }
      return;
    }
#pragma unroll 1
    for (int slot = 0; slot < Values<T>::kCount; ++slot) {
      const Index position = first + slot / kParts;
      if (position < 0 || position >= along.length) continue;
      const Index element = line.offset[0] + along.offset(0, position);
      store_bits(tensor, element * kParts + slot % kParts, bits_of<T> / kParts, block.get(slot));
    }
  });
}

}  // namespace kb
