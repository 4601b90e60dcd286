// What the families that work on floating-point numbers share.
#pragma once

#include "lanewise.h"

namespace ptx {

inline f32 flush(f32 value) {
  const u32 bits = bit_cast<u32>(value);
  return bit_cast<f32>(bits & 0x7f800000 ? bits : bits & 0x80000000);
}

// .sat: a NaN gives 0.
template <class T>
T to_unit_range(T value) {
  return value > 0 ? lesser<T>(value, 1) : 0;
}

inline Rounding take_rounding(Decoder& d) {
  return Rounding(greater(d.take_one_of({"rn", "rz", "rm", "rp", "rna"}), 0));
}

// Runs the handler under one of the CPU's rounding modes.
void emit_rounded(Decoder& d, Rounding rounding, Handler handler, Operands operands);

// A source, with subnormals flushed if asked.
Operand read_float(Decoder& d, int index, const Type& type, bool flushes);
// One element of a source of any packed or 16-bit type, as an f32.
Operand element_of(Decoder& d, Operand whole, const Type& type, int index);
// Rounds f32 elements, lowest first, to the nearest of such a type.
void emit_from_elements(Decoder& d, Operand whole, const Type& type, const Operands& elements);

void decode_half_arithmetic(Decoder& d);  // add, sub, mul and fma

}  // namespace ptx
