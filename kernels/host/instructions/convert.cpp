// Conversions. The common ones are vectorised; the rest go through a double, a lane at a time.
#include "floats.h"

namespace ptx {
namespace {

template <class To, class From> To cast(From value) { return value; }
f32 demote(f64 value) { return value; }
f32 widen_f16(u32 bits) { return canonical(from_f16(bits)); }
f64 promote(f32 value) { return value; }

template <class T>
T to_whole(T value) {
  if constexpr (sizeof(T) == 4) return canonical(__builtin_rintf(value));
  else return __builtin_rint(value);
}

s32 truncate_to_s32(f32 value) {
  const s32 inside = s32(value != value ? 0 : clamp(value, -0x1p31f, 0x1p31f - 128));
  return value >= 0x1p31f ? 0x7fffffff : inside;
}

enum Flags { kRoundings = 7, kToWhole = 8, kFlushes = 16, kSaturates = 32, kRelu = 64, kStaysFinite = 128 };

f64 round_to_whole(f64 value, Rounding rounding) {
  const f64 results[] = {__builtin_rint(value), __builtin_trunc(value), __builtin_floor(value), __builtin_ceil(value)};
  return results[int(rounding)];
}

// Bits past a double's leave a trace in its last one, so that a narrower format rounds as if from the integer.
f64 sticky_double(u64 value, bool is_signed) {
  const bool is_negative = is_signed && s64(value) < 0;
  u64 magnitude = is_negative ? -value : value;
  if (magnitude >> 53) magnitude = (magnitude & ~low_bits(11)) | (magnitude & low_bits(11) ? 1 << 11 : 0);
  return is_negative ? -f64(magnitude) : f64(magnitude);
}

u64 to_integer(f64 whole, const Type& to, const Type& from) {
  if (whole != whole) return from.bits == 64 || to.bits == 64 ? to.extend(1ull << (to.bits - 1)) : 0;
  const u64 most = low_bits(to.bits - to.is_signed());
  if (whole >= f64(most)) return most;
  return to.is_signed() ? s64(greater(whole, f64(s64(~most)))) : u64(greater(whole, 0.0));
}

// From a double, a NaN keeps its sign and the top of its payload.
u64 narrow_nan(u64 bits, const Type& to) {
  const int fraction_bits = to.format->fraction_bits;
  const u64 quiet = low_bits(to.format->exponent_bits + 1) << (fraction_bits - 1);
  return bits >> 63 << (to.bits - 1) | quiet | (bits & low_bits(52)) >> (52 - fraction_bits);
}

// This one is integer arithmetic on a GPU too, so it cuts a NaN's payload short.
u32 round_away_to_tf32(u32 bits, u32 stays_finite) {
  const u32 infinity = 0x7f800000, rounded = ((bits & infinity) == infinity ? bits : bits + 0x1000) & ~0x1fff;
  return stays_finite && (rounded & infinity) == infinity ? rounded - 0x2000 : rounded;
}

u64 convert_element(const Form& form, u64 bits) {
  const Type &to = *form.type, &from = *form.source_type;
  const Rounding rounding = Rounding(form.mode & kRoundings);
  f64 value = from.is_float() ? from.format->decode(bits) : sticky_double(from.extend(bits), from.is_signed());
  if (form.mode & kFlushes && from == "f32" && to != "f16") value = flush(value);
  if (form.mode & kToWhole) value = round_to_whole(value, rounding);
  if (!to.is_float()) return to_integer(value, to, from);
  if (form.mode & kSaturates) value = to_unit_range(value);
  if (form.mode & kRelu && value <= 0) value = 0;
  if (value != value && from == "f64") return narrow_nan(bits, to);
  const u64 result = to.format->encode(value, rounding, form.mode & kStaysFinite);
  if (to == "tf32") return result << 13;
  return form.mode & kFlushes && to == "f32" ? bit_cast<u32>(flush(bit_cast<f32>(u32(result)))) : result;
}

// A pair comes from a pair, or from two operands of which the first is the upper.
u64 convert(const Form& form, const u64* x) {
  const Type &to = *form.type, &from = *form.source_type;
  if (to.count == 1) return convert_element(form, x[0]);
  const u64 low = from.count == 1 ? x[1] : x[0], high = from.count == 1 ? x[0] : x[0] >> from.element_bits();
  return convert_element(form, low) | convert_element(form, high) << to.element_bits();
}

u64 convert_saturating(const Form& form, const u64* x) {
  const u64 value = form.source_type->extend(x[0]), most = low_bits(form.type->bits - form.type->is_signed());
  if (!form.source_type->is_signed() || s64(value) >= 0) return lesser(value, most);
  return greater<s64>(value, form.type->is_signed() ? ~most : 0);
}

void emit_between_integers(Decoder& d, const Type& to, const Type& from) {
  const Operand result = d.write(0, to);
  if (d.take("sat")) return emit_per_lane(d, {convert_saturating, &to, &from}, {result, d.read(1, from)});
  if (to.bits < 32 && to.bits <= from.bits && d.register_bits(d[0]) > to.bits)
    return d.emit(extension_of(to), {result, d.read(1, kB32)});
  if (to.bits <= from.bits) return d.emit_copy(result, d.read(1, to));
  const Operand source = read_extended(d, 1, from);
  if (to.bits == 64)
    d.emit(from.is_signed() ? vectorized<cast<s64, s32>> : vectorized<cast<u64, u32>>, {result, source});
  else if (to.bits == 16) d.emit(extension_of(to), {result, source});
  else d.emit_copy(result, source);
}

// What the CPU does under its own rounding modes.
Handler native(const Type& to, const Type& from, bool to_whole_number) {
  if (to_whole_number)
    return to != from.name ? nullptr
           : to == "f32"   ? vectorized<to_whole<f32>>
           : to == "f64"   ? vectorized<to_whole<f64>>
                           : nullptr;
  if (from.is_float())
    return to == "f32" && from == "f64"   ? vectorized<demote>
           : to == "f64" && from == "f32" ? vectorized<promote>
                                          : nullptr;
  const Handler handlers[][4] = {
      {vectorized<cast<f32, u32>>, vectorized<cast<f32, s32>>, vectorized<cast<f32, u64>>, vectorized<cast<f32, s64>>},
      {vectorized<cast<f64, u32>>, vectorized<cast<f64, s32>>, vectorized<cast<f64, u64>>, vectorized<cast<f64, s64>>}};
  return to == "f32" || to == "f64" ? handlers[to == "f64"][2 * (from.bits == 64) + from.is_signed()] : nullptr;
}

bool is_half(const Type& type) { return type.is_float() && type.element_bits() == 16; }

void decode_cvt(Decoder& d) {
  const Type &to = d.take_type(), &from = d.take_type();
  if (!to.is_float() && !from.is_float()) return emit_between_integers(d, to, from);

  const int whole = d.take_one_of({"rni", "rzi", "rmi", "rpi"});
  const Rounding rounding = whole < 0 ? take_rounding(d) : Rounding(whole);
  const int limits = kFlushes * d.take("ftz") | kSaturates * d.take("sat") | kRelu * d.take("relu") |
                     kStaysFinite * d.take("satfinite");
  Operands operands = {d.write(0, to), from.is_float() ? d.read(1, from) : read_extended(d, 1, from)};
  if (d.count() > 2) operands.push_back(d.read(2, from));

  if (const Handler handler = native(to, from, whole >= 0); handler && !limits) {
    // A compiler may convert an unsigned number by subtracting, which rounds 0 down to -0.
    const bool is_toward_zero = rounding == Rounding::down && !from.is_float() && !from.is_signed();
    emit_rounded(d, is_toward_zero ? Rounding::zero : rounding, handler, operands);
  } else if (to == from.name && !limits && whole < 0 && to.bits >= 32) {
    d.emit_copy(operands[0], operands[1]);
  } else if (rounding == Rounding::away) {
    d.emit(vectorized<round_away_to_tf32>, operands + Operands{d.constant(limits & kStaysFinite, kB32)});
  } else if (to == "f32" && is_half(from) && !limits && whole < 0) {
    d.emit(from == "f16" ? vectorized<widen_f16> : vectorized<from_bf16>, operands);
  } else if (is_half(to) && from == "f32" && !limits && whole < 0 && rounding == Rounding::nearest) {
    emit_from_elements(d, operands[0], to, Operands(operands.rbegin(), operands.rend() - 1));
  } else if (to == "s32" && from == "f32" && !(limits & kFlushes)) {
    const Operand rounded = rounding == Rounding::zero ? operands[1] : d.temporary(kB32);
    if (rounding != Rounding::zero) emit_rounded(d, rounding, vectorized<to_whole<f32>>, {rounded, operands[1]});
    d.emit(vectorized<truncate_to_s32>, {operands[0], as_read(rounded)});
  } else {
    emit_per_lane(d, {convert, &to, &from, int(rounding) | kToWhole * (whole >= 0) | limits}, operands);
  }
}

u64 pack_saturating(const Form& form, const u64* x) {
  const int bits = form.type->bits;
  const auto narrowed = [&](s32 value) { return saturate(value, bits, form.type->is_signed()) & low_bits(bits); };
  return narrowed(x[1]) | narrowed(x[0]) << bits | x[2] << 2 * bits;
}

void decode_pack(Decoder& d) {
  const Type& type = d.take_type();
  d.ignore({"sat", "s32", "b32"});
  emit_per_lane(d, {pack_saturating, &type}, plain_operands(d, kB32, d.count() - 1));
}

const Family family{{"cvt", decode_cvt}, {"cvt.pack", decode_pack}};

}  // namespace
}  // namespace ptx
