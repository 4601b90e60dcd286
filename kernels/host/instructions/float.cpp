// Floating-point arithmetic. The 16-bit and packed types go through f32, but for the fused operations in half.cpp.
#include <fenv.h>

#include "floats.h"

namespace ptx {
namespace {

template <class T> T add(T a, T b) { return canonical(a + b); }
template <class T> T subtract(T a, T b) { return canonical(a - b); }
template <class T> T multiply(T a, T b) { return canonical(a * b); }
template <class T> T divide(T a, T b) { return canonical(a / b); }
template <class T> T reciprocal(T a) { return canonical(1 / a); }
template <class T> T negate(T a) { return a != a ? canonical(a + a) : -a; }
template <class T> T absolute(T a) { return a != a ? canonical(a + a) : T(__builtin_fabs(a)); }
f32 fuse32(f32 a, f32 b, f32 c) { return canonical(__builtin_fmaf(a, b, c)); }
f64 fuse64(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
f32 root32(f32 a) { return canonical(__builtin_sqrtf(a)); }
f64 root64(f64 a) { return __builtin_sqrt(a); }
template <class T> T reciprocal_root(T a) { return canonical(T(1 / __builtin_sqrt(a))); }
f32 divide_roughly(f32 a, f32 b) {
  return canonical(__builtin_fabsf(b) > 0x1p126f ? a * __builtin_copysignf(0, b) : a / b);
}
template <class Bits> Bits copy_sign(Bits a, Bits b) { return b ^ ((a ^ b) & ~(~Bits(0) >> 1)); }

template <class T, class Bits, bool is_max>
T extreme(T a, T b) {
  const Bits x = bit_cast<Bits>(a), y = bit_cast<Bits>(b);
  const T ordered = a == b ? bit_cast<T>(is_max ? x & y : x | y) : (a < b) == is_max ? b : a;  // -0 is less than 0
  return canonical(a != a ? b : b != b ? a : ordered);
}

template <auto F, class... Source>
f32 flushing(Source... sources) {
  return flush(F(flush(sources)...));
}

// A result is flushed if it would be subnormal when rounded to the full precision, as twice the result is.
f32 flush_if_tiny(f32 result, f32 doubled) {
  return __builtin_fabsf(doubled) < 0x1p-125f ? __builtin_copysignf(0, result) : flush(result);
}
template <> f32 flushing<multiply<f32>>(f32 a, f32 b) {
  return flush_if_tiny(multiply(flush(a), flush(b)), 2 * flush(a) * flush(b));
}
template <> f32 flushing<divide<f32>>(f32 a, f32 b) {
  return flush_if_tiny(divide(flush(a), flush(b)), 2 * flush(a) / flush(b));
}
template <> f32 flushing<fuse32>(f32 a, f32 b, f32 c) {
  return flush_if_tiny(fuse32(flush(a), flush(b), flush(c)), fuse32(2 * flush(a), flush(b), 2 * flush(c)));
}

f64 flush_double(f64 value) { return __builtin_fabs(value) < 0x1p-1022 ? __builtin_copysign(0, value) : value; }

// The hardware reads and writes only the upper word.
template <auto F>
f64 coarsely(f64 a) {
  const f64 result = flush_double(F(flush_double(bit_cast<f64>(bit_cast<u64>(a) & ~low_bits(32)))));
  return bit_cast<f64>((result != result ? ~0ull >> 1 : bit_cast<u64>(result) + (1u << 31)) & ~low_bits(32));
}

struct Rounded {
  Handler handler;
  int mode;
};

void run_rounded(Warp& warp, const Instruction& in, Mask lanes) {
  fesetround(in.detail<Rounded>().mode);
  in.detail<Rounded>().handler(warp, in, lanes);
  fesetround(FE_TONEAREST);
}

struct Operation {
  Handler single, flushing_single, in_double;
  int sources;
};

template <auto F, auto Double, class... Source>
constexpr Operation operation_of(f32 (*)(Source...)) {
  return {vectorized<F>, vectorized<flushing<F, Source...>>, vectorized<Double>, sizeof...(Source)};
}

template <auto F, auto Double>
constexpr Operation kOperation = operation_of<F, Double>(F);

// Calls `emit_one` with the operands of each element.
template <class Emit>
void for_each_element(Decoder& d, const Type& type, const Operands& operands, Emit emit_one) {
  if (type.count == 1 && type.bits >= 32) return emit_one(operands);
  Operands results;
  for (int index = 0; index < type.count; ++index) {
    Operands elements = {d.temporary(kB32)};
    for (size_t source = 1; source < operands.size(); ++source)
      elements.push_back(element_of(d, operands[source], type, index));
    emit_one(elements);
    results.push_back(as_read(elements[0]));
  }
  emit_from_elements(d, operands[0], type, results);
}

Operands float_operands(Decoder& d, const Type& type, int sources, bool flushes) {
  Operands operands = {d.write(0, type)};
  for (int index = 1; index <= sources; ++index) operands.push_back(read_float(d, index, type, flushes));
  return operands;
}

void emit_operation(Decoder& d, const Operation& operation) {
  const Type& type = d.take_type();
  const Rounding rounding = take_rounding(d);
  const bool flushes = d.take("ftz"), saturates = d.take("sat");
  d.take_one_of({"approx", "full"});
  Operands operands = float_operands(d, type, operation.sources, flushes && type.element_bits() == 16);
  if (d.has_type()) {  // all but the last source are 16-bit
    const Type& narrow = d.take_type();
    for (int index = 1; index < operation.sources; ++index) operands[index] = element_of(d, operands[index], narrow, 0);
  }
  const Handler handler = type == "f64" ? operation.in_double : flushes ? operation.flushing_single : operation.single;
  for_each_element(d, type, operands, [&](const Operands& each) {
    emit_rounded(d, rounding, handler, each);
    if (saturates) d.emit(vectorized<to_unit_range<f32>>, {each[0], as_read(each[0])});
  });
}

template <auto F, auto Double>
void decode_operation(Decoder& d) {
  emit_operation(d, kOperation<F, Double>);
}

template <auto F, auto Double>
void decode_fusable(Decoder& d) {
  if (d.next_type()->element_bits() == 16) decode_half_arithmetic(d);
  else emit_operation(d, kOperation<F, Double>);
}

template <auto F, auto Double>
void decode_with_coarse_form(Decoder& d) {
  Operation operation = kOperation<F, Double>;
  if (d.has("ftz")) operation.in_double = vectorized<coarsely<Double>>;
  emit_operation(d, operation);
}

void decode_div(Decoder& d) {
  if (d.has("approx")) emit_operation(d, kOperation<divide_roughly, divide<f64>>);
  else emit_operation(d, kOperation<divide<f32>, divide<f64>>);
}

enum { kIsMax = 1, kKeepsNan = 2, kOfMagnitudes = 4, kXorsSigns = 8 };

u64 compute_extreme(const Form& form, const u64* x) {
  const u32 sign = 1u << 31, mask = form.mode & kOfMagnitudes ? ~sign : ~0u;
  const f32 a = bit_cast<f32>(u32(x[0] & mask)), b = bit_cast<f32>(u32(x[1] & mask));
  const f32 result = form.mode & kIsMax ? extreme<f32, u32, true>(a, b) : extreme<f32, u32, false>(a, b);
  if (result != result || (form.mode & kKeepsNan && (a != a || b != b))) return ~sign;
  return bit_cast<u32>(result) | (form.mode & kXorsSigns ? (x[0] ^ x[1]) & sign : 0);
}

template <bool is_max>
void decode_extreme(Decoder& d) {
  const int mode = is_max | kKeepsNan * d.take("NaN") | kOfMagnitudes * d.take("abs") | kXorsSigns * d.take("xorsign");
  if (mode == is_max && d.count() == 3)
    return emit_operation(d, kOperation<extreme<f32, u32, is_max>, extreme<f64, u64, is_max>>);
  const Type& type = d.take_type();
  for_each_element(d, type, float_operands(d, type, d.count() - 1, d.take("ftz")), [&](const Operands& each) {
    const Form form = {compute_extreme, nullptr, nullptr, mode};
    const Operand first = each.size() > 3 ? d.temporary(kB32) : each[0];
    emit_per_lane(d, form, {first, each[1], each[2]});
    if (each.size() > 3) emit_per_lane(d, form, {each[0], as_read(first), each[3]});
  });
}

// The hardware's approximations are within a few units in the last place of the C library's results.
struct Library {
  f32 (*function)(f32);
  bool flushes;
};

void call_library(Warp& warp, const Instruction& in, Mask lanes) {
  const Library& library = in.detail<Library>();
  for (int lane : each(lanes)) {
    const f32 source = warp.values<f32>(in[1])[lane], result = canonical(library.function(source));
    warp.values<f32>(in[0])[lane] = library.flushes ? flush(result) : result;
  }
}

template <f32 (*function)(f32)>
void decode_approximation(Decoder& d) {
  const Type& type = d.take_type();
  const bool flushes = d.take("ftz");
  d.take("approx");
  for_each_element(d, type, float_operands(d, type, 1, flushes),
                   [&](const Operands& each) { d.emit(call_library, each, Library{function, flushes}); });
}

f32 sine(f32 a) { return __builtin_sinf(flush(a)); }
f32 cosine(f32 a) { return __builtin_cosf(a); }
f32 logarithm(f32 a) { return __builtin_log2f(a); }
f32 power_of_two(f32 a) { return __builtin_exp2f(a); }
f32 hyperbolic_tangent(f32 a) { return __builtin_tanhf(a); }

void decode_copysign(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(by_width<Handler>(type, vectorized<copy_sign<u32>>, vectorized<copy_sign<u64>>), plain_operands(d, type, 2));
}

constexpr auto floats = Family::Opcode::floats;
const Family family{
    {"add", decode_fusable<add<f32>, add<f64>>, floats},
    {"sub", decode_fusable<subtract<f32>, subtract<f64>>, floats},
    {"mul", decode_fusable<multiply<f32>, multiply<f64>>, floats},
    {"fma", decode_fusable<fuse32, fuse64>, floats},
    {"mad", decode_fusable<fuse32, fuse64>, floats},
    {"div", decode_div, floats},
    {"neg", decode_operation<negate<f32>, negate<f64>>, floats},
    {"abs", decode_operation<absolute<f32>, absolute<f64>>, floats},
    {"min", decode_extreme<false>, floats},
    {"max", decode_extreme<true>, floats},
    {"sqrt", decode_operation<root32, root64>},
    {"rcp", decode_with_coarse_form<reciprocal<f32>, reciprocal<f64>>},
    {"rsqrt", decode_with_coarse_form<reciprocal_root<f32>, reciprocal_root<f64>>},
    {"sin", decode_approximation<sine>},
    {"cos", decode_approximation<cosine>},
    {"lg2", decode_approximation<logarithm>},
    {"ex2", decode_approximation<power_of_two>},
    {"tanh", decode_approximation<hyperbolic_tangent>},
    {"copysign", decode_copysign},
};

}  // namespace

void emit_rounded(Decoder& d, Rounding rounding, Handler handler, Operands operands) {
  const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  if (rounding == Rounding::away) d.unsupported();
  if (rounding == Rounding::nearest) d.emit(handler, std::move(operands));
  else d.emit(run_rounded, std::move(operands), Rounded{handler, modes[int(rounding)]});
}

}  // namespace ptx
