// The registers of D = A * B + C, which come first among the operands of mma and wmma.mma.
#pragma once

#include "../core/machine.h"
#include "tensor_core.h"

namespace ptx {

struct Fragments {
  struct Counts {
    int d, a, b, c;

    int total() const { return d + a + b + c; }
  };

  static Counts decode(Decoder& decoder, const Product& product, Operands& operands) {
    const Type& word = product.a.bits == 64 ? kB64 : kB32;
    const Operands a = decoder.read_vector(decoder[1], word), b = decoder.read_vector(decoder[2], word);
    const Operands c = decoder.read_vector(decoder[3], word), d = decoder.write_vector(decoder[0], word);
    operands = d + a + b + c;
    return {int(d.size()), int(a.size()), int(b.size()), int(c.size())};
  }

  Fragments(const Warp& warp, const Instruction& in, Counts counts)
      : a(d + counts.d), b(a + counts.a), c(b + counts.b) {
    for (int at = 0; at < counts.total(); ++at) d[at] = warp.values<u32>(in[at]);
  }

  u32* d[32];  // and then the others
  const Tile *a, *b, *c;
};

}  // namespace ptx
