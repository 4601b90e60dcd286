// The video instructions: arithmetic on chosen bytes and half words, one at a time or side by side.
#include "lanewise.h"

namespace ptx {
namespace {

enum Operation { add, subtract, average, distance, least, most, shift_left, shift_right, multiply_add, compare };
constexpr Name kStems[] = {"vadd", "vsub", "vavrg", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vmad", "vset"};

// Parts of a register, as ".b1" or ".h32" names them.
struct Selection {
  int bits;
  u32 parts;  // a hexadecimal digit for each
  int count;
  bool is_signed, is_negated;

  s64 extend(u64 value) const { return is_signed ? sign_extend(value, bits) : value & low_bits(bits); }
  int shift(int index) const { return (parts >> 4 * index & 15) * bits; }
  s64 read(u64 source, int index = 0) const { return extend(source >> shift(index)); }
  u32 merge(u32 into, s64 value, int index = 0) const {
    const u64 mask = low_bits(bits) << shift(index);
    return (into & ~mask) | (value << shift(index) & mask);
  }
};

struct Video {
  Operation operation;
  Selection result, a, b;
  bool is_simd, saturates, wraps, adds_one, negates_c;
  int comparison, second_operation, scale;  // each -1 if it is not given

  s64 compute(s64 x, s64 y) const {
    const int shift = wraps ? y & 31 : clamp<s64>(y, 0, 32);
    const bool holds[] = {false, x == y, x != y, x<y, x <= y, x> y, x >= y};
    const s64 results[] = {x + y,
                           x - y,
                           (x + y + (x + y >= 0)) >> 1,
                           x < y ? y - x : x - y,
                           lesser(x, y),
                           greater(x, y),
                           sign_extend(x << shift, 34),
                           x >> shift,
                           0,
                           holds[comparison + 1]};
    const s64 value = results[operation];
    if (!saturates) return value;
    if (!is_simd && !result.is_signed) {  // as measured: the manual has these two saturate at both ends
      if (result.bits < 32) return lesser<u32>(value, low_bits(result.bits));
      if (operation == add) return greater<s64>(value, 0);
    }
    return saturate(value, result.bits, result.is_signed);
  }

  u32 on_scalars(u32 x, u32 y, u32 c) const {
    const s64 value = compute(a.read(x), b.read(y)), other = result.is_signed ? s64(s32(c)) : c;
    const s64 results[] = {result.merge(c, value), value + other, lesser(value, other), greater(value, other)};
    return results[second_operation + 1];
  }

  u32 side_by_side(u64 sources, u32 c) const {
    for (int index = 0; index < result.count; ++index) {
      const int part = result.shift(index) / result.bits;
      const s64 value = compute(a.read(sources, part), b.read(sources, part));
      c = second_operation < 0 ? result.merge(c, value, index) : c + value;
    }
    return c;
  }

  u32 multiply(u32 x, u32 y, u32 c) const {
    const bool negates = a.is_negated != b.is_negated, is_signed = a.is_signed || b.is_signed || negates || negates_c;
    const __int128 product = __int128(a.read(x)) * b.read(y), addend = is_signed ? s64(s32(c)) : c;
    const __int128 total =
        ((negates ? -product : product) + (negates_c ? -addend : addend) + adds_one) >> (scale < 0 ? 0
                                                                                         : scale   ? 15
                                                                                                   : 7);
    return saturates ? saturate(clamp<__int128>(total, INT64_MIN, INT64_MAX), 32, is_signed) : total;
  }
};

void run(Warp& warp, const Instruction& in, Mask lanes) {
  const Video& video = in.detail<Video>();
  for (int lane : each(lanes)) {
    const u64 a = warp.get(in[1], lane), b = warp.get(in[2], lane), c = warp.get(in[3], lane);
    warp.set(in[0], lane,
             video.is_simd                     ? video.side_by_side(a | b << 32, c)
             : video.operation == multiply_add ? video.multiply(a, b, c)
                                               : video.on_scalars(a, b, c));
  }
}

Selection select(const Term& term, Name by_default, bool is_signed) {
  const std::string name(term.component.empty() ? by_default : term.component);
  return {name[0] == 'b'   ? 8
          : name[0] == 'h' ? 16
                           : 32,
          u32(strtoul(&name[1], nullptr, 16)), int(name.size() - 1), is_signed, term.is_negated};
}

void decode_video(Decoder& d) {
  static constexpr Name kDefaults[][2] = {{"w0", "w0"}, {"h10", "h32"}, {"b3210", "b7654"}};
  const int width = d.opcode().ends_with('2') ? 1 : d.opcode().ends_with('4') ? 2 : 0;
  int operation = 0;
  while (!d.opcode().starts_with(kStems[operation])) ++operation;
  const Video video = {
      .operation = Operation(operation),
      .result = select(d[0], kDefaults[width][0], operation != compare && d.take_type().is_signed()),
      .a = select(d[1], kDefaults[width][0], d.take_type().is_signed()),
      .b = select(d[2], kDefaults[width][1], d.take_type().is_signed()),
      .is_simd = width > 0,
      .saturates = d.take("sat"),
      .wraps = d.take_one_of({"wrap", "clamp"}) == 0,
      .adds_one = d.take("po"),
      .negates_c = d.count() > 3 && d[3].is_negated,
      .comparison = d.take_one_of({"eq", "ne", "lt", "le", "gt", "ge"}),
      .second_operation = d.take_one_of({"add", "min", "max"}),
      .scale = d.take_one_of({"shr7", "shr15"}),
  };
  d.emit(run, plain_operands(d, kB32, 2) + Operands{d.count() > 3 ? d.read(3, kB32) : d.constant(0, kB32)}, video);
}

const Family family{
    {"vadd", decode_video},     {"vadd2", decode_video},     {"vadd4", decode_video},     {"vsub", decode_video},
    {"vsub2", decode_video},    {"vsub4", decode_video},     {"vavrg2", decode_video},    {"vavrg4", decode_video},
    {"vabsdiff", decode_video}, {"vabsdiff2", decode_video}, {"vabsdiff4", decode_video}, {"vmin", decode_video},
    {"vmin2", decode_video},    {"vmin4", decode_video},     {"vmax", decode_video},      {"vmax2", decode_video},
    {"vmax4", decode_video},    {"vshl", decode_video},      {"vshr", decode_video},      {"vmad", decode_video},
    {"vset", decode_video},     {"vset2", decode_video},     {"vset4", decode_video},
};

}  // namespace
}  // namespace ptx
