// Comparison and selection.
#include "floats.h"

namespace ptx {
namespace {

template <class T> bool equal(T a, T b) { return a == b; }
template <class T> bool less(T a, T b) { return a < b; }
template <class T> bool at_most(T a, T b) { return a <= b; }
template <class T> bool less_or_greater(T a, T b) { return (a < b) | (a > b); }
template <class T> bool unordered(T a, T b) { return (a != a) | (b != b); }

// The last operand is a predicate that inverts the result.
template <class T, bool (*holds)(T, T)>
void compare(Warp& warp, const Instruction& in, Mask lanes) {
  const T *a = warp.values<T>(in[1]), *b = warp.values<T>(in[2]);
  Mask result = 0;
  for (int lane = 0; lane < kLanes; ++lane) result |= -Mask(holds(a[lane], b[lane])) & kLaneBits[lane];
  warp.set_predicate(in[0], result ^ warp.predicate(in[3]), lanes);
}

template <class T>
void select(Warp& warp, const Instruction& in, Mask lanes) {
  const T *a = warp.values<T>(in[1]), *b = warp.values<T>(in[2]);
  const Mask takes_a = warp.predicate(in[3]);
  write_lanes<T>(warp, in[0], lanes, [&](T* results) {
    INDEPENDENT_LANES
    for (int lane = 0; lane < kLanes; ++lane) {
      const T first = a[lane], second = b[lane];
      results[lane] = takes_a & kLaneBits[lane] ? first : second;
    }
  });
}

// Its operands are the result, a, b, and what inverts a first.
template <int operation>
void combine(Warp& warp, const Instruction& in, Mask lanes) {
  const Mask a = warp.predicate(in[1]) ^ warp.predicate(in[3]), b = warp.predicate(in[2]);
  warp.set_predicate(in[0], operation == 0 ? a & b : operation == 1 ? a | b : a ^ b, lanes);
}

// Every comparison is one of a few, perhaps with its operands swapped or its result inverted.
struct Comparison {
  enum Test { is_equal, is_less, is_at_most, is_different, is_unordered };

  Name name;
  Test test;
  bool swaps, inverts;
};

template <class T>
Handler handler_of(Comparison::Test test) {
  if (test == Comparison::is_equal) return compare<T, equal<T>>;
  if (test == Comparison::is_less) return compare<T, less<T>>;
  if constexpr (std::is_floating_point_v<T>) {
    if (test == Comparison::is_at_most) return compare<T, at_most<T>>;
    return test == Comparison::is_different ? compare<T, less_or_greater<T>> : compare<T, unordered<T>>;
  }
  return nullptr;
}

const Comparison& take_comparison(Decoder& d, const Type& type) {
  using enum Comparison::Test;
  static constexpr Comparison kOfIntegers[] = {{"eq", is_equal, false, false}, {"ne", is_equal, false, true},
                                               {"lt", is_less, false, false},  {"le", is_less, true, true},
                                               {"gt", is_less, true, false},   {"ge", is_less, false, true},
                                               {"lo", is_less, false, false},  {"ls", is_less, true, true},
                                               {"hi", is_less, true, false},   {"hs", is_less, false, true}};
  static constexpr Comparison kOfFloats[] = {
      {"eq", is_equal, false, false},      {"ne", is_different, false, false}, {"lt", is_less, false, false},
      {"le", is_at_most, false, false},    {"gt", is_less, true, false},       {"ge", is_at_most, true, false},
      {"equ", is_different, false, true},  {"neu", is_equal, false, true},     {"ltu", is_at_most, true, true},
      {"leu", is_less, true, true},        {"gtu", is_at_most, false, true},   {"geu", is_less, false, true},
      {"nan", is_unordered, false, false}, {"num", is_unordered, false, true}};
  for (const Comparison& comparison : kOfIntegers)
    if (!type.is_float() && d.take(comparison.name)) return comparison;
  for (const Comparison& comparison : kOfFloats)
    if (d.take(comparison.name)) return comparison;
  d.unsupported();
}

// Sets a predicate for each element; or, for a type with one, the result and perhaps its opposite.
void emit_comparison(Decoder& d, const Type& type, const Operands& results) {
  const Comparison& comparison = take_comparison(d, type);
  const Handler handler = type == "f64"     ? handler_of<f64>(comparison.test)
                          : type.is_float() ? handler_of<f32>(comparison.test)
                          : type.is_signed()
                              ? by_width(type, handler_of<s32>(comparison.test), handler_of<s64>(comparison.test))
                              : by_width(type, handler_of<u32>(comparison.test), handler_of<u64>(comparison.test));
  const bool flushes = d.take("ftz");
  const auto source = [&](int index) {
    return type.is_float() ? read_float(d, index, type, flushes) : read_extended(d, index, type);
  };
  const Operand a = source(1 + comparison.swaps), b = source(2 - comparison.swaps);
  const int operation = d.take_one_of({"and", "or", "xor"});
  Operand other = operation < 0 ? Operand() : d.read(3, kPred);
  if (operation >= 0 && results.size() > 1)  // the first result may overwrite it
    other = d.compute(combine<1>, kPred, {other, other, d.constant(0, kPred)});

  for (size_t index = 0; index < results.size(); ++index) {
    const auto element = [&](Operand whole) {
      return type.is_float() && type.element_bits() == 16 ? element_of(d, whole, type, index % type.count) : whole;
    };
    const Operands sources = {element(a), element(b),
                              d.constant(comparison.inverts != (int(index) >= type.count), kPred)};
    if (operation < 0) d.emit(handler, Operands{results[index]} + sources);
    else
      d.emit(operation == 0   ? combine<0>
             : operation == 1 ? combine<1>
                              : combine<2>,
             {results[index], d.compute(handler, kPred, sources), other, d.constant(0, kPred)});
  }
}

void decode_setp(Decoder& d) {
  Operands results;
  for (const Term& term : d[0].kind == Term::pair ? d[0].items : std::vector{d[0]})
    results.push_back(d.write(term, kPred));
  emit_comparison(d, d.take_type(), results);
}

void decode_set(Decoder& d) {
  const Type &result = d.take_type(), &type = d.take_type();
  Operands tests;
  for (int index = 0; index < type.count; ++index) tests.push_back(d.temporary(kPred));
  emit_comparison(d, type, tests);
  const u32 truth = result.is_float() ? result.format->encode(1) : low_bits(32 / type.count);
  const Operand first = type.count == 1 ? d.write(0, result) : d.temporary(kB32);
  d.emit(select<u32>, {first, d.constant(truth, kB32), d.constant(0, kB32), as_read(tests[0])});
  if (type.count == 1) return;
  const auto join = [](const Form& form, const u64* x) { return x[0] | x[1] * form.mode << 16; };
  emit_per_lane(d, {join, nullptr, nullptr, int(truth)}, {d.write(0, result), as_read(first), as_read(tests[1])});
}

void decode_selp(Decoder& d) {
  const Type& type = d.take_type();
  d.emit(by_width<Handler>(type, select<u32>, select<u64>), plain_operands(d, type, 2) + Operands{d.read(3, kPred)});
}

void decode_slct(Decoder& d) {
  const Type &type = d.take_type(), &tested = d.take_type();
  const Operand c = read_float(d, 3, tested, d.take("ftz")), zero = d.constant(0, kB32);
  const Operand takes_a = tested.is_float()
                              ? d.compute(compare<f32, at_most<f32>>, kPred, {zero, c, d.constant(0, kPred)})
                              : d.compute(compare<s32, less<s32>>, kPred, {c, zero, d.constant(1, kPred)});
  d.emit(by_width<Handler>(type, select<u32>, select<u64>), plain_operands(d, type, 2) + Operands{takes_a});
}

u64 classify(const Form& form, const u64* x) {
  const Format& format = *form.type->format;
  const u64 magnitude = x[0] & low_bits(form.type->bits - 1), infinity = low_bits(format.exponent_bits)
                                                                         << format.fraction_bits;
  const bool is_subnormal = magnitude && !(magnitude & infinity);
  const bool answers[] = {magnitude<infinity, magnitude == infinity, magnitude <= infinity, magnitude> infinity,
                          magnitude < infinity && !is_subnormal, is_subnormal};
  return answers[form.mode];
}

void decode_testp(Decoder& d) {
  const Type& type = d.take_type();
  const int test = d.take_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  emit_per_lane(d, {classify, &type, nullptr, test}, {d.write(0, kPred), d.read(1, type)});
}

const Family family{
    {"setp", decode_setp}, {"set", decode_set}, {"selp", decode_selp}, {"slct", decode_slct}, {"testp", decode_testp},
};

}  // namespace
}  // namespace ptx
