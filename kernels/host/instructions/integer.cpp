// Integer arithmetic. Where the sign matters, 16-bit operands are extended and use the 32-bit handlers.
#include "lanewise.h"

namespace ptx {
namespace {

using u128 = unsigned __int128;
using s128 = __int128;

template <class T> T add(T a, T b) { return a + b; }
template <class T> T subtract(T a, T b) { return a - b; }
template <class T> T negate(T a) { return -a; }
template <class T> T absolute(T a) { return a < 0 ? -a : a; }
template <class T> T multiply(T a, T b) { return a * b; }
template <class T> T multiply_add(T a, T b, T c) { return a * b + c; }
template <class Wide, class T> Wide multiply_wide(T a, T b) { return Wide(a) * b; }
template <class Wide, class T> T multiply_high(T a, T b) { return Wide(a) * b >> 8 * sizeof(T); }
template <class Narrow> u32 extend(u32 a) { return Narrow(a); }
u32 high_half(u32 a) { return a >> 16; }

// A GPU gives all ones for a division by zero.
template <class T, bool is_remainder>
T divide(T a, T b) {
  if constexpr (sizeof(T) == 4) {  // a double's quotient is exact enough, and can be vectorised
    const f64 quotient = f64(a) / f64(b | !b);
    const T whole = s32(lesser(quotient, 0x1p31 - 1));  // which only a divisor of 1 or -1 can exceed
    const T exact = b == 1 ? a : T(-1) < 0 && b == T(-1) ? -a : whole;
    return !b ? -1 : is_remainder ? a - exact * b : exact;
  } else {
    if (!b || (T(-1) < 0 && b == T(-1))) return !b ? -1 : is_remainder ? 0 : -a;
    return is_remainder ? a % b : a / b;
  }
}

// Handlers for u32, s32, u64 and s64.
using ByType = std::array<Handler, 4>;

Handler for_type(const Type& type, const ByType& handlers) {
  return handlers[2 * (type.bits == 64) + type.is_signed()];
}

template <bool is_remainder>
void decode_division(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(for_type(type, {vectorized<divide<u32, is_remainder>>, vectorized<divide<s32, is_remainder>>,
                         vectorized<divide<u64, is_remainder>>, vectorized<divide<s64, is_remainder>>}),
         {d.write(0, type), read_extended(d, 1, type), read_extended(d, 2, type)});
}

enum Operation { sum, difference, least, most };
constexpr int kClamps = 4;

// On each element of a packed type, or with .sat or .relu.
u64 compute_clamped(const Form& form, const u64* x) {
  const int bits = form.type->element_bits(), operation = form.mode % kClamps;
  u64 packed = 0;
  for (int shift = 0; shift < form.type->bits; shift += bits) {
    const auto element = [&](u64 whole) {
      return form.type->is_signed() ? sign_extend(whole >> shift, bits) : s64(whole >> shift & low_bits(bits));
    };
    const s64 a = element(x[0]), b = element(x[1]), results[] = {a + b, a - b, lesser(a, b), greater(a, b)};
    s64 result = results[operation];
    if (form.mode & kClamps) result = operation < least ? saturate(result, bits, true) : greater<s64>(result, 0);
    packed |= (result & low_bits(bits)) << shift;
  }
  return packed;
}

// The flag is the carry out of a + ~b + 1 in a subtraction, as on a GPU.
struct Carrying {
  int bits;
  bool subtracts, takes_carry, gives_carry;
};

void add_with_carry(Warp& warp, const Instruction& in, Mask lanes) {
  const Carrying& how = in.detail<Carrying>();
  for (int lane : each(lanes)) {
    const u64 b = how.subtracts ? ~warp.get(in[2], lane) & low_bits(how.bits) : warp.get(in[2], lane);
    const u128 total = u128(warp.get(in[1], lane)) + b + (how.takes_carry ? warp.get(kCarry, lane) : how.subtracts);
    warp.set(in[0], lane, total);
    if (how.gives_carry) warp.set(kCarry, lane, total >> how.bits);
  }
}

void emit_sum(Decoder& d, const Type& type, Operands operands, bool subtracts) {
  const Carrying how = {type.bits, subtracts, d.opcode().ends_with('c'), d.take("cc")};
  if (how.takes_carry || how.gives_carry) d.emit(add_with_carry, operands, how);
  else if (d.take("sat")) emit_per_lane(d, {compute_clamped, &type, nullptr, subtracts + kClamps}, operands);
  else if (type.count > 1) emit_per_lane(d, {compute_clamped, &type, nullptr, subtracts}, operands);
  else if (subtracts) d.emit(by_width<Handler>(type, vectorized<subtract<u32>>, vectorized<subtract<u64>>), operands);
  else d.emit(by_width<Handler>(type, vectorized<add<u32>>, vectorized<add<u64>>), operands);
}

void decode_sum(Decoder& d) {
  const Type& type = d.take_type();
  emit_sum(d, type, plain_operands(d, type, 2), d.opcode().starts_with("sub"));
}

u64 compute_product24(const Form& form, const u64* x) {
  const auto factor = [&](u64 value) { return form.type->is_signed() ? sign_extend(value, 24) : value & low_bits(24); };
  return s64(factor(x[0]) * factor(x[1])) >> form.mode;
}

void decode_product(Decoder& d) {
  enum { low, high, wide };
  const int part = greater<int>(d.take_one_of({"lo", "hi", "wide"}), low);
  const Type& type = d.take_type();
  const Type& result = part == wide && type.bits == 32 ? kB64 : type;
  const bool adds = d.opcode().starts_with("mad"), has_24_bits = d.opcode().ends_with("24");
  if (d.opcode() == "mad" && part == low && !d.has("cc"))
    return d.emit(by_width<Handler>(type, vectorized<multiply_add<u32>>, vectorized<multiply_add<u64>>),
                  plain_operands(d, type, 3));

  const Operand product = adds ? d.temporary(result) : d.write(0, result);
  const Operands factors = part == low ? Operands{d.read(1, type), d.read(2, type)}
                                       : Operands{read_extended(d, 1, type), read_extended(d, 2, type)};
  const Operands operands = Operands{product} + factors;
  if (has_24_bits) {
    emit_per_lane(d, {compute_product24, &type, nullptr, part == high ? 16 : 0}, operands);
  } else if (part == high && type.bits == 16) {
    d.emit(vectorized<high_half>, {product, d.compute(vectorized<multiply<u32>>, kB32, factors)});
  } else if (part == high) {
    d.emit(for_type(type, {vectorized<multiply_high<u64, u32>>, vectorized<multiply_high<s64, s32>>,
                           vectorized<multiply_high<u128, u64>>, vectorized<multiply_high<s128, s64>>}),
           operands);
  } else if (part == wide && type.bits == 32) {
    d.emit(for_type(type, {vectorized<multiply_wide<u64, u32>>, vectorized<multiply_wide<s64, s32>>}), operands);
  } else {
    d.emit(by_width<Handler>(type, vectorized<multiply<u32>>, vectorized<multiply<u64>>), operands);
  }
  if (adds) emit_sum(d, result, {d.write(0, result), as_read(product), d.read(3, result)}, false);
}

void decode_extreme(Decoder& d) {
  const Type& type = d.take_type();
  const Operation operation = d.opcode() == "min" ? least : most;
  const Operands operands = {d.write(0, type), read_extended(d, 1, type), read_extended(d, 2, type)};
  if (const bool clamps = d.take("relu"); clamps || type.count > 1)
    emit_per_lane(d, {compute_clamped, &type, nullptr, operation + kClamps * clamps}, operands);
  else if (operation == least)
    d.emit(for_type(type, {vectorized<lesser<u32>>, vectorized<lesser<s32>>, vectorized<lesser<u64>>,
                           vectorized<lesser<s64>>}),
           operands);
  else
    d.emit(for_type(type, {vectorized<greater<u32>>, vectorized<greater<s32>>, vectorized<greater<u64>>,
                           vectorized<greater<s64>>}),
           operands);
}

void decode_neg(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(by_width<Handler>(type, vectorized<negate<u32>>, vectorized<negate<u64>>), plain_operands(d, type, 1));
}

void decode_abs(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(by_width<Handler>(type, vectorized<absolute<s32>>, vectorized<absolute<s64>>),
         {d.write(0, type), read_extended(d, 1, type)});
}

void decode_sad(Decoder& d) {
  const auto compute = [](const Form& form, const u64* x) {
    const u64 a = form.type->extend(x[0]), b = form.type->extend(x[1]);
    return x[2] + ((form.type->is_signed() ? s64(a) < s64(b) : a < b) ? b - a : a - b);
  };
  const Type& type = d.take_type();
  emit_per_lane(d, {compute, &type}, plain_operands(d, type, 3));
}

// The signs are the bits that each kind of element is extended from, or 0.
s32 signed_by(u32 element, u32 sign) { return (element ^ sign) - sign; }

u32 dot4(u32 a, u32 b, u32 c, u32 a_sign, u32 b_sign) {
  const auto term = [&](int shift) {
    return signed_by(a >> shift & 0xff, a_sign) * signed_by(b >> shift & 0xff, b_sign);
  };
  return c + term(0) + term(8) + term(16) + term(24);
}

u32 dot2(u32 a, u32 b, u32 c, u32 a_sign, u32 b_sign) {
  return c + signed_by(a & 0xffff, a_sign) * signed_by(b & 0xff, b_sign) +
         signed_by(a >> 16, a_sign) * signed_by(b >> 8 & 0xff, b_sign);
}

void decode_dot_product(Decoder& d) {
  const bool has_bytes = d.opcode() == "dp4a";
  Operands operands = plain_operands(d, kB32, 3);
  if (d.take_one_of({"lo", "hi"}) == 1) operands[2] = d.compute(vectorized<high_half>, kB32, {operands[2]});
  operands.push_back(d.constant(d.take_type().is_signed() << (has_bytes ? 7 : 15), kB32));
  operands.push_back(d.constant(d.take_type().is_signed() << 7, kB32));
  d.emit(has_bytes ? vectorized<dot4> : vectorized<dot2>, operands);
}

constexpr auto integers = Family::Opcode::integers;
const Family family{
    {"add", decode_sum, integers},     {"addc", decode_sum},
    {"sub", decode_sum, integers},     {"subc", decode_sum},
    {"mul", decode_product, integers}, {"mul24", decode_product},
    {"mad", decode_product, integers}, {"mad24", decode_product},
    {"madc", decode_product},          {"div", decode_division<false>, integers},
    {"rem", decode_division<true>},    {"min", decode_extreme, integers},
    {"max", decode_extreme, integers}, {"neg", decode_neg, integers},
    {"abs", decode_abs, integers},     {"sad", decode_sad},
    {"dp4a", decode_dot_product},      {"dp2a", decode_dot_product},
};

void per_lane(Warp& warp, const Instruction& in, Mask lanes) {
  const Form& form = in.detail<Form>();
  for (int lane : each(lanes)) {
    u64 sources[5] = {};
    for (u32 index = 1; index < in.operand_count; ++index) sources[index - 1] = warp.get(in[index], lane);
    warp.set(in[0], lane, form.compute(form, sources));
  }
}

}  // namespace

void emit_per_lane(Decoder& d, const Form& form, Operands operands) { d.emit(per_lane, std::move(operands), form); }

Operands plain_operands(Decoder& d, const Type& type, int count) {
  Operands operands = {d.write(0, type)};
  for (int index = 1; index <= count; ++index) operands.push_back(d.read(index, type));
  return operands;
}

Handler extension_of(const Type& type) {
  if (type.bits == 8) return type.is_signed() ? vectorized<extend<s8>> : vectorized<extend<u8>>;
  return type.is_signed() ? vectorized<extend<s16>> : vectorized<extend<u16>>;
}

Operand read_extended(Decoder& d, int index, const Type& type) {
  if (type.bits >= 32) return d.read(index, type);
  if (d.is_constant(d[index])) return d.constant(type.extend(d[index].value), kB32);
  return d.compute(extension_of(type), kB32, {d.read(index, type)});
}

}  // namespace ptx
