// Moves between registers, and between the kinds of address.
#include "lanewise.h"

namespace ptx {
namespace {

template <class Whole, class Part> Whole join(Part low, Part high, u32 bits) {
  return (low & ((Whole(1) << bits) - 1)) | Whole(high) << bits;
}
template <class Whole> u32 part_of(Whole whole, u32 shift) { return whole >> shift; }

Operand join_parts(Decoder& d, const Operands& parts, int part_bits) {
  if (parts.size() == 2) {
    const Operands sources = parts + Operands{d.constant(part_bits, kB32)};
    return part_bits == 32 ? d.compute(vectorized<join<u64, u32>>, kB64, sources)
                           : d.compute(vectorized<join<u32, u32>>, kB32, sources);
  }
  const Operands halves = {join_parts(d, {parts[0], parts[1]}, part_bits),
                           join_parts(d, {parts[2], parts[3]}, part_bits)};
  return join_parts(d, halves, 2 * part_bits);
}

void split(Decoder& d, Operand whole, const Operands& parts, int part_bits) {
  for (size_t index = 0; index < parts.size(); ++index)
    d.emit(whole.lane_bytes == 8 ? vectorized<part_of<u64>> : vectorized<part_of<u32>>,
           {parts[index], whole, d.constant(index * part_bits, kB32)});
}

// A 128-bit register is two of 64 bits.
void move_parts(Decoder& d, const Type& type) {
  const auto parts_of = [&](const Term& term) { return term.kind == Term::vector ? term.items.size() : 0; };
  const bool are_words = type.bits == 128 && (parts_of(d[0]) == 4 || parts_of(d[1]) == 4);
  const Operands to = d.write_vector(d[0], are_words && parts_of(d[0]) ? kB32 : type);
  const Operands from = d.read_vector(d[1], are_words && parts_of(d[1]) ? kB32 : type);
  if (!are_words && to.size() != from.size()) d.unsupported();
  for (size_t index = 0; index < lesser(to.size(), from.size()); ++index) {
    if (to.size() > from.size()) split(d, from[index], {to[2 * index], to[2 * index + 1]}, 32);
    else d.emit_copy(to[index], are_words ? join_parts(d, {from[2 * index], from[2 * index + 1]}, 32) : from[index]);
  }
}

void decode_mov(Decoder& d) {
  const Type& type = d.take_type();
  const size_t to_parts = d[0].items.size(), from_parts = d[1].items.size();
  if (d.take_vector() > 1 || type.bits == 128) move_parts(d, type);
  else if (to_parts > 1) split(d, d.read(1, type), d.write_vector(d[0], kB32), type.bits / to_parts);
  else if (from_parts > 1)
    d.emit_copy(d.write(0, type), join_parts(d, d.read_vector(d[1], kB32), type.bits / from_parts));
  else d.emit_copy(d.write(0, type), d.read(1, type));
}

u64 into_window(u64 address, u64 window) { return u32(address) | window; }

void decode_cvta(Decoder& d) {
  const bool leaves_generic = d.take("to");
  const Space space = d.take_space();
  const Type& type = d.take_type();
  const Operands operands = plain_operands(d, type, 1);
  const u64 window = space == Space::shared ? kSharedWindow : space == Space::local ? kLocalWindow : 0;
  if (!window || type.bits < 64) d.emit_copy(operands[0], operands[1]);
  else d.emit(vectorized<into_window>, operands + Operands{d.constant(leaves_generic ? 0 : window, kB64)});
}

struct Asked {
  Space space;
  bool of_cluster;
};

void test_space(Warp& warp, const Instruction& in, Mask lanes) {
  const Asked& asked = in.detail<Asked>();
  for (int lane : each(lanes)) {
    const u64 address = warp.get(in[1], lane);
    const Region* region = warp.launch.region_at(address);
    const Space space = region ? region->space : space_of(address);
    const bool is_remote = space == Space::shared && u32(address) >> kRankShift != warp.block.rank;
    const bool is_in = space == asked.space || (space == Space::param && asked.space == Space::global);
    warp.set(in[0], lane, is_in && (asked.of_cluster || !is_remote));
  }
}

void decode_isspacep(Decoder& d) {
  const bool of_cluster = d.has("shared::cluster");
  d.emit(test_space, {d.write(0, kPred), d.read(1, kB64)}, Asked{d.take_space(), of_cluster});
}

u64 with_rank(const Form&, const u64* x) { return (x[0] & ~(0xffull << kRankShift)) | (x[1] & 0xff) << kRankShift; }
u64 rank_of(const Form&, const u64* x) { return u32(x[0]) >> kRankShift; }

void decode_mapa(Decoder& d) {
  d.take_space();
  emit_per_lane(d, {with_rank}, plain_operands(d, d.take_type(), 1) + Operands{d.read(2, kB32)});
}

void decode_getctarank(Decoder& d) {
  d.take_space();
  emit_per_lane(d, {rank_of}, {d.write(0, kB32), d.read(1, d.take_type())});
}

const Family family{
    {"mov", decode_mov},
    {"cvta", decode_cvta},
    {"isspacep", decode_isspacep},
    {"mapa", decode_mapa},
    {"getctarank", decode_getctarank},
};

}  // namespace
}  // namespace ptx
