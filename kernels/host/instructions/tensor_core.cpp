#include "tensor_core.h"

#include <array>
#include <cfenv>
#include <cstdio>

namespace ptx {
namespace {

// A value for each of the 8 columns.
using Floats = f32 __attribute__((vector_size(32), may_alias));
using Words = u32 __attribute__((vector_size(32), may_alias));
using Integers = s32 __attribute__((vector_size(32)));
using Doubles = f64 __attribute__((vector_size(64)));
using Longs = u64 __attribute__((vector_size(64)));

constexpr u32 kExponent = 0x7f800000, kSign = 0x80000000;
constexpr int kTermsInWord = 8;  // more could overflow an s32
constexpr f32 kTameFactor = 0x1p45f, kTameSum = 0x1p100f;

bool any(const Integers& flags) {
  const auto halves = bit_cast<std::array<u64, 4>>(flags);
  return halves[0] | halves[1] | halves[2] | halves[3];
}

const Floats& floats(const f32 (&eight)[8]) { return *reinterpret_cast<const Floats*>(eight); }

// The sums of a product, row by row: f32 or s32, whatever the type in the registers.
struct Sums {
  Sums(const Product& product, const Tile* from) {
    for (int half = 0; half < product.rows / 8; ++half) {
      u32* __restrict to = words + 64 * half;
      if (product.c->bits == 16) {
        const u16* halves = reinterpret_cast<const u16*>(from[half]);
        for (int at = 0; at < 64; ++at) to[at] = bit_cast<u32>(from_f16(halves[at]));
      } else {
        const Tile even = from[2 * half], odd = from[2 * half + 1];
        for (int lane = 0; lane < kLanes; ++lane) to[2 * lane] = even[lane], to[2 * lane + 1] = odd[lane];
      }
    }
  }

  void store(const Product& product, u32* const* to) const {
    for (int half = 0; half < product.rows / 8; ++half) {
      const u32* __restrict from = words + 64 * half;
      if (product.d->bits == 16) {
        u16* __restrict halves = reinterpret_cast<u16*>(to[half]);
        for (int at = 0; at < 64; ++at) halves[at] = to_f16(bit_cast<f32>(from[at]));
      } else {
        u32 *__restrict even = to[2 * half], *__restrict odd = to[2 * half + 1];
        for (int lane = 0; lane < kLanes; ++lane) even[lane] = from[2 * lane], odd[lane] = from[2 * lane + 1];
      }
    }
  }

  Words& row(int index) { return reinterpret_cast<Words*>(words)[index]; }

  alignas(32) u32 words[16 * 8];
};

// One pass of the adder over a row: the products from `first` to `end`.
struct Pass {
  const Factors &a, &b;
  int line;
  const u8* k_of;
  int first, end;
  Product::Adder adder;
  bool is_half;

  f32 least_power() const { return is_half ? 0x1p-14f : 0x1p-126f; }
};

// An f16 sum is rounded later. Until then, its last bit says whether any was cut.
template <bool is_indexed>
void add_tame(const Pass& pass, Words& sums) {
  const Floats zero = {}, least = zero + greater(pass.least_power(), 1 / kTameSum);
  Floats top = Floats(sums & kExponent), other_top = Floats(sums) == 0 ? zero + 1 / kTameSum : least;
  const auto k_of = [&](int at) { return is_indexed ? pass.k_of[at] : at; };
  for (int at = pass.first; at < pass.end; at += 2) {
    const Floats power = pass.a.power[at][pass.line] * floats(pass.b.power[k_of(at)]);
    const Floats next = pass.a.power[at + 1][pass.line] * floats(pass.b.power[k_of(at + 1)]);
    top = top > power ? top : power, other_top = other_top > next ? other_top : next;
  }
  top = top > other_top ? top : other_top;

  const Words unit = Words(top) - (pass.adder.fraction_bits << 23);
  const Floats per_unit = Floats((254 << 23) - unit);
  Integers units = __builtin_convertvector(Floats(sums) * per_unit, Integers);
  Doubles total = {};
  for (int first = pass.first; first < pass.end; first += kTermsInWord, units = Integers{}) {
    for (int at = first; at < lesser(first + kTermsInWord, pass.end); at += 4) {
#pragma GCC unroll 4
      for (int term = at; term < at + 4; ++term)
        units += __builtin_convertvector(pass.a.value[term][pass.line] * floats(pass.b.value[k_of(term)]) * per_unit, Integers);
    }
    total += __builtin_convertvector(units, Doubles);
  }

  const Longs cut = Longs(total) & low_bits(52 - pass.adder.result_bits);
  Longs kept = Longs(total) - cut;
  if (pass.is_half) kept |= (cut + low_bits(29)) & (1 << 29);
  sums = Words(__builtin_convertvector(Doubles(kept), Floats) * Floats(unit));
}

// The same, for any values.
f32 add_wild(const Pass& pass, int column, f32 sum) {
  const auto k_of = [&](int at) { return pass.k_of ? pass.k_of[at] : at; };
  const auto term = [&](int at) { return f64(pass.a.value[at][pass.line]) * pass.b.value[k_of(at)][column]; };
  f64 top = sum ? greater(bit_cast<f32>(bit_cast<u32>(sum) & kExponent), pass.least_power()) : 0, plain = sum;
  for (int at = pass.first; at < pass.end; ++at) {
    top = greater(top, f64(pass.a.power[at][pass.line]) * pass.b.power[k_of(at)][column]);
    plain += term(at);
  }
  if (!__builtin_isfinite(plain)) return canonical(f32(plain));
  if (!top) return 0;

  const f64 per_unit = f64(1ull << pass.adder.fraction_bits) / top;
  s64 units = sum * per_unit;
  for (int at = pass.first; at < pass.end; ++at) units += s64(term(at) * per_unit);
  const f64 total = units / per_unit;
  if (pass.is_half) return kF16.decode(kF16.encode(total));
  if (__builtin_fabs(total) >= 0x1p128) return total;
  const f32 result = bit_cast<f32>(u32(kF32.encode(total, Rounding::zero) & ~low_bits(23 - pass.adder.result_bits)));
  return result ? result : 0;
}

void add_floats(const Product& product, const Rows& a, const Factors& b, Sums& sums) {
  const bool is_half = product.d->bits == 16 && product.c->bits == 16;
  for (int first = 0; first < product.kept(); first += product.adder.terms) {
    Integers is_wild = {};
    for (int row = 0; row < product.rows; ++row) {
      const Floats size = Floats(sums.row(row) & ~kSign);
      is_wild |= ~(size < kTameSum) | ((size < 1 / kTameSum) & (size != 0));
    }
    const bool are_tame = b.is_tame && !any(is_wild);
    const int end = lesser(first + product.adder.terms, product.kept());
    for (int row = 0; row < product.rows; ++row) {
      const u8* k_of = product.is_sparse || product.a.is_widened ? a.k_of[row] : nullptr;
      const Pass pass{a.halves[row / 8], b, row % 8, k_of, first, end, product.adder, is_half};
      if (are_tame && pass.a.is_tame) {
        k_of ? add_tame<true>(pass, sums.row(row)) : add_tame<false>(pass, sums.row(row));
      } else {
        for (int column = 0; column < 8; ++column)
          sums.row(row)[column] = bit_cast<u32>(add_wild(pass, column, bit_cast<f32>(+sums.row(row)[column])));
      }
    }
    for (int at = 0; at < 8 * product.rows && is_half; ++at)
      sums.words[at] = bit_cast<u32>(from_f16(to_f16(bit_cast<f32>(sums.words[at]))));
  }
}

void add_widened(const Product& product, const Rows& a, const Factors& b, Sums& sums) {
  const Sums before = sums;
  memset(sums.words, 0, sizeof sums.words);
  add_floats(product, a, b, sums);
  for (int at = 0; at < 8 * product.rows; ++at)
    sums.words[at] = bit_cast<u32>(canonical(bit_cast<f32>(before.words[at]) + bit_cast<f32>(sums.words[at])));
}

// f32 holds these dot products exactly.
void add_integers(const Product& product, const Rows& a, const Factors& b, Sums& sums) {
  for (int row = 0; row < product.rows; ++row) {
    Floats dots[2] = {};
    for (int at = 0; at < product.kept(); at += 2)
      for (int side = 0; side < 2; ++side)
        dots[side] += a.halves[row / 8].value[at + side][row % 8] *
                      floats(b.value[product.is_sparse ? a.k_of[row][at + side] : at + side]);
    const Words before = sums.row(row), dot = Words(__builtin_convertvector(dots[0] + dots[1], Integers));
    const Words after = before + dot;
    const Integers overflows = Integers((before ^ after) & (dot ^ after)) < 0;
    sums.row(row) = product.saturates ? (overflows ? (before >> 31) + ~kSign : after) : after;
  }
}

void count_bits(const Product& product, const Rows& a, const Factors& b, Sums& sums) {
  for (int at = 0; at < 8 * product.rows; ++at) {
    for (int word = 0; word < product.k / 32; ++word) {
      const u32 x = a.halves[at / 64].tiles[word / 4][at / 8 % 8 * 4 + word % 4];
      const u32 y = b.tiles[word / 4][at % 8 * 4 + word % 4];
      sums.words[at] += __builtin_popcount(product.operation == Product::both_bits ? x & y : x ^ y);
    }
  }
}

// kind::f8f6f4 gives each element a byte, and an e2m1 lies in the middle of it.
Product::Element element_of(const Type& type, bool has_own_byte) {
  if (type == "tf32") return {&type, 32, 13};
  return type == "e2m1" && has_own_byte ? Product::Element{&type, 8, 2} : Product::Element{&type, type.bits, 0};
}

}  // namespace

void transpose_tile(Tile from, u32* to) {
  u16 before[8][8], after[8][8];
  memcpy(before, from, sizeof before);
  for (int row = 0; row < 8; ++row)
    for (int column = 0; column < 8; ++column) after[row][column] = before[column][row];
  memcpy(to, after, sizeof after);
}

Product::Product(Decoder& decoder, bool is_sparse) : is_sparse(is_sparse) {
  if (sscanf(std::string(decoder.take_prefixed("m")).c_str(), "m%dn%dk%d", &m, &n, &k) != 3) decoder.unsupported();
  rows = lesser(m, 16);
  const bool has_own_byte = decoder.take_prefixed("kind::").ends_with("f8f6f4");
  d = &decoder.take_type();
  c = &decoder.take_type();
  if (decoder.has_type()) {
    a = element_of(*c, has_own_byte), b = element_of(decoder.take_type(), has_own_byte);
    c = decoder.has_type() ? &decoder.take_type() : d;
  } else {
    a = b = element_of(*find_type("f16"), false);  // wmma does not name it
  }
  saturates = decoder.take("satfinite");
  operation = Operation(1 + decoder.take_one_of({"and", "xor"}));
  rounding = Rounding(greater(decoder.take_one_of({"rn", "rz", "rm", "rp"}), 0));
  decoder.ignore({"sync", "aligned", "popc"});

  // Hopper's adders are measured. The others are as Xie et al. published them with MMA-Sim.
  const int architecture = decoder.architecture();
  const bool is_fp8 = a.type->is_float() && a.bits == 8, is_wgmma = m == 64;
  a.is_widened = b.is_widened = is_fp8 && !is_wgmma && architecture >= 90 && architecture < 120;
  if (is_fp8 && (is_wgmma || architecture < 90)) adder = {is_wgmma ? 32 : 16, 13, d->bits == 16 ? 23 : 13};
  else if (architecture < 90) adder = {128 / a.bits, 24, 23};
  else adder = {a.is_widened ? kept() / 2 : 32, 25, 23};
}

void Factors::unpack(const Product::Element& element, const Tile* from, int count, int step, bool negate) {
  const Type& type = *element.type;
  for (int tile = 0; tile < count; ++tile) tiles[tile] = from[tile * step];
  if (element.bits == 1) return;

  const Format format = type.is_float() ? *type.format : Format{};
  const u32 width = format.exponent_bits + format.fraction_bits, hidden_bit = 1 << format.fraction_bits;
  const u32 rebias = 127 - low_bits(greater(format.exponent_bits - 1, 0));
  const s32 infinity = format.specials == Format::ieee ? (1 << width) - hidden_bit : 1 << width;
  const s32 first_nan = format.specials == Format::only_nan ? infinity - 1 : infinity + (format.specials == Format::ieee);
  const f32 last_place = 1.0f / hidden_bit;
  const u32 flip = negate ? kSign : 0;
  Integers is_wild = {};
  Floats *values = reinterpret_cast<Floats*>(value), *powers = reinterpret_cast<Floats*>(power);
  for (int word = 0; word < 4 * count; ++word) {
    const u32* column = tiles[word / 4] + word % 4;
    const Words lines = {column[0], column[4], column[8], column[12], column[16], column[20], column[24], column[28]};
    for (int bit = element.shift; bit < 32; bit += element.bits) {
      if (!type.is_float()) {
        const Words raised = lines << (32 - type.bits - bit);
        const Integers whole = type.is_signed() ? Integers(raised) >> (32 - type.bits) : Integers(raised >> (32 - type.bits));
        *values++ = __builtin_convertvector(whole, Floats);
        continue;
      }
      const Integers size = Integers(lines >> bit & u32(low_bits(width))), field = size >> format.fraction_bits;
      const Integers exponent = field - (field == 0);
      const Integers significand = size - ((exponent - 1) << format.fraction_bits);
      const Integers scale = (size != 0) & Integers((Words(exponent) + rebias) << 23);
      Words bits = Words(__builtin_convertvector(significand, Floats) * last_place * Floats(scale));
      bits |= (Words(size >= infinity) & kExponent) | (Words(size >= first_nan) & ~kSign);
      is_wild |= (Integers(bits) > bit_cast<s32>(kTameFactor)) | ((scale < bit_cast<s32>(1 / kTameFactor)) & (size != 0));
      *values++ = Floats(bits | ((lines << (31 - width - bit) & kSign) ^ flip));
      const Integers as_f16 = Integers(bits & kExponent), least = (size != 0) & bit_cast<s32>(0x1p-14f);
      *powers++ = Floats(element.is_widened ? (as_f16 > least ? as_f16 : least) : scale);
    }
  }
  is_tame = !any(is_wild);
}

void Factors::scale(int line, int first, int count, f32 factor) {
  for (int at = first; at < first + count; ++at) {
    value[at][line] *= factor;
    power[at][line] *= bit_cast<f32>(greater(bit_cast<u32>(factor) & kExponent, 1u << 23));
    const f32 size = __builtin_fabsf(value[at][line]);
    if (!size) power[at][line] = 0;
    else is_tame &= size < kTameFactor && size > 1 / kTameFactor;
  }
}

Rows::Rows(const Product& product, const Tile* tiles, const u32* metadata, int selector, bool negate) {
  for (int half = 0; half < product.rows / 8; ++half)
    halves[half].unpack(product.a, tiles + half, product.tiles_along(product.kept()), product.rows / 8, negate);
  if (product.is_sparse) place_sparse(product, metadata, selector);
  if (product.a.is_widened) split_words(product);
}

// Puts the low pairs of all words before the high pairs.
void Rows::split_words(const Product& product) {
  const int count = product.kept();
  const auto reorder = [&](auto& elements) {
    u8 before[32][sizeof elements[0]];
    memcpy(before, elements, count * sizeof elements[0]);
    for (int at = 0; at < count; ++at) memcpy(&elements[at / 2 % 2 * count / 2 + at / 4 * 2 + at % 2], before[at], sizeof before[at]);
  };
  for (Factors& half : halves) reorder(half.value), reorder(half.power);
  for (auto& row : k_of) {
    for (int at = 0; at < count && !product.is_sparse; ++at) row[at] = at;
    reorder(row);
  }
}

// Two bits of metadata place one unit of a row among four: 16 bits of the wider types, and a byte of the others.
void Rows::place_sparse(const Product& product, const u32* metadata, int selector) {
  const int bits = product.a.bits, unit_bits = bits > 8 ? 16 : 8, units = product.kept() * bits / unit_bits;
  const int unit_shift = __builtin_ctz(unit_bits), element_shift = __builtin_ctz(bits);
  for (int row = 0; row < 16; ++row) {
    const u32* words = metadata + row % 8 * 4 + selector * units / 8 % 4;
    for (int at = 0; at < product.kept(); ++at) {
      const int unit = at * bits >> unit_shift;
      const u32 place = bits > 8 ? words[unit / 8] >> (row / 8 * 16 + unit % 8 * 2)
                                 : words[unit / 16 * 2 + row / 8] >> unit % 16 * 2;
      k_of[row][at] = ((unit / 2 * 4 + place % 4) * unit_bits + (at * bits & (unit_bits - 1))) >> element_shift;
    }
  }
}

void multiply_add(const Product& product, const Rows& a, const Factors& b, const Tile* c, u32* const* d) {
  Sums sums(product, c);
  if (product.a.type->is_float()) (product.a.is_widened ? add_widened : add_floats)(product, a, b, sums);
  else (product.operation ? count_bits : add_integers)(product, a, b, sums);
  sums.store(product, d);
}

void multiply_add_f64(const Product& product, const Tile* a, const Tile* b, const Tile* c, u32* const* d) {
  const auto doubles = [](Tile tile) { return reinterpret_cast<const f64*>(tile); };
  const int halves = product.rows / 8, modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  f64 sums[4][kLanes];
  if (product.rounding != Rounding::nearest) fesetround(modes[int(product.rounding)]);
  for (int at = 0; at < 2 * halves; ++at) {
    memcpy(sums[at], c[at], sizeof sums[at]);
    for (int k = 0; k < product.k; ++k) {
      const f64 *rows = doubles(a[k / 4 * halves + at / 2]) + k % 4, *columns = doubles(b[k / 4]) + at % 2 * 4 + k % 4;
      for (int lane = 0; lane < kLanes; ++lane)
        sums[at][lane] = __builtin_fma(rows[lane / 4 * 4], columns[lane % 4 * 8], sums[at][lane]);
    }
  }
  for (int at = 0; at < 2 * halves; ++at) memcpy(d[at], sums[at], sizeof sums[at]);
  if (product.rounding != Rounding::nearest) fesetround(FE_TONEAREST);
}

}  // namespace ptx
