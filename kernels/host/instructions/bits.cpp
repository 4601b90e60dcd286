// Logic, shifts and bit fields.
#include "lanewise.h"

namespace ptx {
namespace {

template <class T> T both(T a, T b) { return a & b; }
template <class T> T either(T a, T b) { return a | b; }
template <class T> T differing(T a, T b) { return a ^ b; }
template <class T> T shift_left(T a, u32 count) {
  return count < 8 * sizeof(T) ? a << (count & (8 * sizeof(T) - 1)) : 0;
}

template <class T>
T shift_right(T a, u32 count) {
  const T shifted = a >> lesser<T>(lesser(count, 64u), 8 * sizeof(T) - 1);
  return T(-1) < 0 || count < 8 * sizeof(T) ? shifted : 0;
}

template <auto F>
void on_predicates(Warp& warp, const Instruction& in, Mask lanes) {
  warp.set_predicate(in[0], F(warp.predicate(in[1]), warp.predicate(in[2])), lanes);
}

template <auto narrow, auto wide>
void decode_logic(Decoder& d) {
  const Type& type = d.take_type();
  const Operands operands =
      d.opcode() == "not" ? plain_operands(d, type, 1) + Operands{d.constant(~0ull, type)} : plain_operands(d, type, 2);
  d.emit(type == "pred" ? on_predicates<narrow> : by_width<Handler>(type, vectorized<narrow>, vectorized<wide>),
         operands);
}

void decode_shl(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(by_width<Handler>(type, vectorized<shift_left<u32>>, vectorized<shift_left<u64>>),
         {d.write(0, type), d.read(1, type), d.read(2, kB32)});
}

void decode_shr(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(type.is_signed() ? by_width<Handler>(type, vectorized<shift_right<s32>>, vectorized<shift_right<s64>>)
                          : by_width<Handler>(type, vectorized<shift_right<u32>>, vectorized<shift_right<u64>>),
         {d.write(0, type), read_extended(d, 1, type), d.read(2, kB32)});
}

// `count_mask` is 31 to wrap, and all ones to clamp.
template <bool is_left>
u32 funnel_shift(u32 low, u32 high, u32 count, u32 count_mask) {
  const u32 shift = lesser(count & count_mask, 32u), down = is_left ? 32 - shift : shift;
  return shift_right(low, down) | shift_left(high, 32 - down);
}

u32 take_count_mask(Decoder& d) { return d.take_one_of({"wrap", "clamp"}) ? ~0u : 31; }

void decode_shf(Decoder& d) {
  d.take_type();
  d.emit(d.take_one_of({"l", "r"}) ? vectorized<funnel_shift<false>> : vectorized<funnel_shift<true>>,
         plain_operands(d, kB32, 3) + Operands{d.constant(take_count_mask(d), kB32)});
}

u32 look_up(u32 a, u32 b, u32 c, u32 table) {
  const auto choose = [](u32 by, u32 if_set, u32 if_clear) { return (by & if_set) | (~by & if_clear); };
  const auto by_c = [&](int row) { return choose(c, -(table >> (row + 1) & 1), -(table >> row & 1)); };
  return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
}

void decode_lop3(Decoder& d) {
  d.take_type();
  const int operation = d.take_one_of({"and", "or"});
  const Operands sources = {d.read(1, kB32), d.read(2, kB32), d.read(3, kB32), d.read(4, kB32)};
  const Operand result = d.write(operation < 0 ? d[0] : d[0].items.at(0), kB32);
  d.emit(vectorized<look_up>, Operands{result} + sources);
  if (operation < 0) return;
  const auto test = [](const Form& form, const u64* x) -> u64 { return form.mode ? x[0] || x[1] : x[0] && x[1]; };
  emit_per_lane(d, {test, nullptr, nullptr, operation},
                {d.write(d[0].items[1], kPred), as_read(result), d.read(5, kPred)});
}

u32 permute(u32 a, u32 b, u32 selectors) {
  const auto byte = [&](int place) {
    const u32 selector = selectors >> 4 * place, chosen = (selector & 4 ? b : a) >> 8 * (selector & 3);
    return ((selector & 8 ? -(chosen >> 7 & 1) : chosen) & 0xff) << 8 * place;
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
}

void decode_prmt(Decoder& d) {
  static constexpr u32 kSelectors[][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                          {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                          {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  const auto by_mode = [](const Form& form, const u64* x) -> u64 {
    return permute(x[0], x[1], kSelectors[form.mode][x[2] & 3]);
  };
  const Operands operands = plain_operands(d, d.take_type(), 3);
  const int mode = d.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (mode < 0) d.emit(vectorized<permute>, operands);
  else emit_per_lane(d, {by_mode, nullptr, nullptr, mode}, operands);
}

// The position and length of a 32-bit field are taken modulo 256.
template <class T>
T field_mask(u32 length) {
  return ~shift_left(~T(0), sizeof(T) == 4 ? length & 0xff : length);
}

template <class T, class Unsigned>
T extract(T a, u32 position, u32 length) {
  const Unsigned mask = field_mask<Unsigned>(length), sign = T(-1) < 0 ? mask ^ mask >> 1 : 0;
  return ((shift_right(a, sizeof(T) == 4 ? position & 0xff : position) & mask) ^ sign) - sign;
}

template <class T>
T insert(T field, T into, u32 position, u32 length) {
  if (sizeof(T) == 4) position &= 0xff;
  const T mask = shift_left(field_mask<T>(length), position);
  return (shift_left(field, position) & mask) | (into & ~mask);
}

void decode_bfe(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(type.is_signed() ? by_width<Handler>(type, vectorized<extract<s32, u32>>, vectorized<extract<s64, u64>>)
                          : by_width<Handler>(type, vectorized<extract<u32, u32>>, vectorized<extract<u64, u64>>),
         plain_operands(d, type, 1) + Operands{d.read(2, kB32), d.read(3, kB32)});
}

void decode_bfi(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(by_width<Handler>(type, vectorized<insert<u32>>, vectorized<insert<u64>>),
         plain_operands(d, type, 2) + Operands{d.read(3, kB32), d.read(4, kB32)});
}

u64 count_ones(const Form&, const u64* x) { return std::popcount(x[0]); }
u64 count_leading_zeros(const Form& form, const u64* x) { return form.type->bits - std::bit_width(x[0]); }
u64 is_zero(const Form& form, const u64* x) { return !form.type->extend(x[0]); }

u64 find_top_bit(const Form& form, const u64* x) {
  const s64 value = form.type->extend(x[0]);
  const int top = int(std::bit_width(u64(form.type->is_signed() && value < 0 ? ~value : value))) - 1;
  return form.mode && top >= 0 ? form.type->bits - 1 - top : top;
}

u64 reverse(const Form& form, const u64* x) {
  u64 value = __builtin_bswap64(x[0]);
  for (auto [mask, shift] : {std::pair{0x0f0f0f0f0f0f0f0f, 4}, {0x3333333333333333, 2}, {0x5555555555555555, 1}})
    value = (value & mask) << shift | (value >> shift & mask);
  return value >> (64 - form.type->bits);
}

u64 find_nth_set(const Form&, const u64* x) {
  const s64 offset = s32(x[2]);
  if (!offset) return x[1] < 32 && x[0] >> x[1] & 1 ? x[1] : ~0u;
  s64 left = offset < 0 ? -offset : offset;
  for (u64 position = x[1]; position < 32; position += offset < 0 ? -1 : 1)
    if (x[0] >> position & 1 && !--left) return position;
  return ~0u;
}

u64 extend_field(const Form& form, const u64* x) {
  const int bits = lesser(u32(x[1] & form.mode), 32u);
  return form.type->is_signed() && bits ? sign_extend(x[0], bits) : x[0] & low_bits(bits);
}

u64 make_mask(const Form& form, const u64* x) {
  return shift_left<u32>(low_bits(lesser(u32(x[1] & form.mode), 32u)), x[0] & form.mode);
}

template <auto compute>
void decode_count(Decoder& d) {
  const Type& type = d.take_type();
  emit_per_lane(d, {compute, &type, nullptr, d.take("shiftamt")}, {d.write(0, kB32), d.read(1, type)});
}

template <auto compute, int sources>
void decode_rare(Decoder& d) {
  const Type& type = d.take_type();
  emit_per_lane(d, {compute, &type, nullptr, int(take_count_mask(d))}, plain_operands(d, type, sources));
}

const Family family{
    {"and", decode_logic<both<u32>, both<u64>>},
    {"or", decode_logic<either<u32>, either<u64>>},
    {"xor", decode_logic<differing<u32>, differing<u64>>},
    {"not", decode_logic<differing<u32>, differing<u64>>},
    {"cnot", decode_rare<is_zero, 1>},
    {"lop3", decode_lop3},
    {"shl", decode_shl},
    {"shr", decode_shr},
    {"shf", decode_shf},
    {"prmt", decode_prmt},
    {"bfe", decode_bfe},
    {"bfi", decode_bfi},
    {"popc", decode_count<count_ones>},
    {"clz", decode_count<count_leading_zeros>},
    {"bfind", decode_count<find_top_bit>},
    {"brev", decode_rare<reverse, 1>},
    {"fns", decode_rare<find_nth_set, 3>},
    {"szext", decode_rare<extend_field, 2>},
    {"bmsk", decode_rare<make_mask, 2>},
};

}  // namespace
}  // namespace ptx
