// mma.sync and mma.sp, with the block scales of sm_120.
#include "fragments.h"

namespace ptx {
namespace {

struct Mma {
  Product product;
  Fragments::Counts counts = {};
  int selector = 0;
  int scales = 0;  // along each line of A and B
  const Format* scale_format = nullptr;
};

// `selection` is the register of scales, then which of its bytes comes first, then which lanes of each four give it.
void scale(const Warp& warp, const Mma& mma, const Operand* selection, int lanes_used, int place, int length,
           Factors& factors) {
  const u16 first_byte = warp.get(selection[1], 0), first_lane = warp.get(selection[2], 0) * lanes_used;
  for (int line = 0; line < 8; ++line) {
    const u32 word = warp.get(selection[0], 4 * line + (first_lane + place) % 4);
    for (int at = 0; at < mma.scales; ++at) {
      const f32 factor = __builtin_fabs(mma.scale_format->decode(u8(word >> (first_byte + at) % 4 * 8)));
      factors.scale(line, at * length / mma.scales, length / mma.scales, factor);
    }
  }
}

void multiply(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  const Mma& mma = in.detail<Mma>();
  const Product& product = mma.product;
  const Fragments registers(warp, in, mma.counts);
  if (product.a.bits == 64) return multiply_add_f64(product, registers.a, registers.b, registers.c, registers.d);

  const Operand* more = &in[mma.counts.total()];
  Rows a(product, registers.a, product.is_sparse ? warp.values<u32>(*more++) : nullptr, mma.selector);
  Factors b;
  b.unpack(product.b, registers.b, mma.counts.b);
  if (mma.scales) {
    for (int half = 0; half < 2; ++half) scale(warp, mma, more, 2, half, product.kept(), a.halves[half]);
    scale(warp, mma, more + 3, 1, 0, product.k, b);
  }
  multiply_add(product, a, b, registers.c, registers.d);
}

// m8n8k4 in f16 is four products, each on two sets of four lanes. Since sm_80 it is plain f32 arithmetic, in this order.
struct Quads {
  Fragments::Counts counts;
  bool is_a_by_rows, is_b_by_rows;
};

struct Place {
  int row, column;
};

Place place_of_sum(bool is_half, int lane, int at) {
  if (is_half) return {lane % 4 + lane / 16 * 4, at};
  return {(lane & 1) + (at & 2) + lane / 16 * 4, (at & 4) + (lane & 2) + (at & 1)};
}

void multiply_quads(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  const Quads& quads = in.detail<Quads>();
  const Fragments registers(warp, in, quads.counts);
  const auto half = [](const Tile* tiles, int lane, int at) { return from_f16(tiles[at / 2][lane] >> at % 2 * 16); };
  const auto element = [&](const Tile* tiles, bool is_along_k, int quad, int line, int k) {
    return half(tiles, line / 4 * 16 + quad * 4 + (is_along_k ? line % 4 : k), is_along_k ? k : line % 4);
  };
  const bool is_c_half = quads.counts.c == 4, is_d_half = quads.counts.d == 4;
  f32 sums[4][8][8];
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int at = 0, quad = lane / 4 % 4; at < 8; ++at) {
      const Place place = place_of_sum(is_c_half, lane, at);
      const auto term = [&](int k) {
        return element(registers.a, quads.is_a_by_rows, quad, place.row, k) *
               element(registers.b, !quads.is_b_by_rows, quad, place.column, k);
      };
      const f32 before = is_c_half ? half(registers.c, lane, at) : bit_cast<f32>(registers.c[at][lane]);
      sums[quad][place.row][place.column] = canonical(is_d_half ? before + (term(0) + term(1)) + (term(2) + term(3))
                                                                : before + (term(0) + term(1) + term(2) + term(3)));
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int at = 0; at < 8; ++at) {
      const Place place = place_of_sum(is_d_half, lane, at);
      const f32 sum = sums[lane / 4 % 4][place.row][place.column];
      if (is_d_half) reinterpret_cast<u16*>(registers.d[at / 2])[2 * lane + at % 2] = to_f16(sum);
      else registers.d[at][lane] = bit_cast<u32>(sum);
    }
  }
}

void decode_mma(Decoder& d) {
  const bool is_a_by_rows = d.take_one_of({"row", "col"}) == 0, is_b_by_rows = d.take_one_of({"row", "col"}) == 0;
  Mma mma{Product(d, !d.take_prefixed("sp").empty())};
  const Product& product = mma.product;
  Operands operands;
  mma.counts = Fragments::decode(d, product, operands);
  if (product.m == 8 && product.a.bits == 16)
    return d.emit(multiply_quads, operands, Quads{mma.counts, is_a_by_rows, is_b_by_rows});

  int next = 4;
  if (product.is_sparse) {
    operands.push_back(d.read(next++, kB32));
    mma.selector = d[next++].value;
  }
  if (d.take("block_scale")) {
    const int size = d.take_one_of({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X"});
    mma.scales = size >= 0 ? 1 << size : 8 / product.a.bits;
    mma.scale_format = d.take("ue4m3") ? &kE4m3 : d.take_type().format;
    for (; next < d.count(); next += 2) operands = operands + Operands{d.read(next, kB32)} + d.read_vector(d[next + 1], kB16);
  }
  d.emit(multiply, operands, mma);
}

const Family family{{"mma", decode_mma}};

}  // namespace
}  // namespace ptx
