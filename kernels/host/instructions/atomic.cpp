// atom and red, and the stores and reductions that signal an mbarrier.
#include "atomic.h"

#include "../core/lock.h"
#include "floats.h"
#include "mbarrier.h"
#include "memory_order.h"

namespace ptx {
namespace {

u64 combine_floats(const Reduction& reduction, u64 old, u64 value) {
  const Format& format = *reduction.type->format;
  const f64 a = format.decode(old), b = format.decode(value);
  if (reduction.operation != Reduction::add) {
    const bool b_is_less = b < a || (a == b && __builtin_signbit(b));
    return format.encode(a != a ? b : b != b || b_is_less == (reduction.operation == Reduction::max) ? a : b);
  }
  if (&format != &kF32) return format.encode(a + b);
  return bit_cast<u32>(canonical(reduction.flushes ? flush(flush(a) + flush(b)) : f32(a) + f32(b)));
}

template <class T>
u64 apply_to(const Reduction& reduction, T* target, u64 value, u64 replacement) {
  T old = __atomic_load_n(target, __ATOMIC_ACQUIRE);
  while (!__atomic_compare_exchange_n(target, &old, T(reduction.combine(old, value, replacement)), true,
                                      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {}
  return old;
}

struct Atomic {
  Reduction reduction;
  u32 elements;
  bool returns;
};

// An atomic that changes nothing is a poll.
void finish_atomic(Warp& warp, const Instruction& in, Mask lanes, bool has_changed, u64 saw, u64 address) {
  if (has_changed) warp.has_changed = true;
  else warp.poll(in, lanes, saw, {Wait::memory, address});
}

// The operands are the address, the results, the values, and what replaces a match.
void run_atomic(Warp& warp, const Instruction& in, Mask lanes) {
  auto [reduction, elements, returns] = in.detail<Atomic>();
  const u32 bytes = reduction.type->bytes();
  const u64 address = warp.address(in[0], first_lane(lanes));
  reduction.flushes = in[0].space != Space::shared && space_of(address) != Space::shared;
  Pointers pointers;
  warp.locate(in, lanes, in[0], bytes * elements, Access::atomic, pointers);
  bool has_changed = !returns;
  u64 saw = 0;
  for (int lane : each(lanes)) {
    for (u32 element = 0; element < elements; ++element) {
      const u64 value = warp.get(in[1 + returns * elements + element], lane);
      const u64 replacement = warp.get(in[in.operand_count - 1], lane);
      const u64 old = reduction.apply(pointers[lane] + element * bytes, value, replacement);
      if (returns) warp.set(in[1 + element], lane, old);
      has_changed = has_changed || (reduction.combine(old, value, replacement) ^ old) & low_bits(8 * bytes);
      saw = mix(saw + u64(pointers[lane]), old);
    }
  }
  finish_atomic(warp, in, lanes, has_changed, saw, address);
}

void swap_128_bits(Warp& warp, const Instruction& in, Mask lanes) {
  static Mutex lock;
  using Words = std::array<u64, 2>;
  const u64 address = warp.address(in[0], first_lane(lanes));
  Pointers pointers;
  warp.locate(in, lanes, in[0], sizeof(Words), Access::atomic, pointers);
  bool has_changed = false;
  u64 saw = 0;
  const Lock held(lock);
  for (int lane : each(lanes)) {
    const auto words = [&](int first) { return Words{warp.get(in[first], lane), warp.get(in[first + 1], lane)}; };
    Words& target = *reinterpret_cast<Words*>(pointers[lane]);
    const Words old = target;
    if (in.operand_count == 5 || old == words(3)) target = words(in.operand_count - 2);
    warp.set(in[1], lane, old[0]), warp.set(in[2], lane, old[1]);
    has_changed |= target != old, saw = mix(saw + u64(&target), mix(old[0], old[1]));
  }
  finish_atomic(warp, in, lanes, has_changed, saw, address);
}

void decode_atomic(Decoder& d) {
  const bool returns = d.opcode() == "atom";
  take_memory_order(d), d.take("noftz");
  const Reduction reduction = {take_operation(d), &d.take_type()};
  const Type& type = *reduction.type;
  Operands operands = {d.address(d[returns], d.take_space())};
  if (returns) operands = operands + d.write_vector(d[0], type);
  operands = operands + d.read_vector(d[returns + 1], type);
  if (reduction.operation == Reduction::compare_and_swap) {
    // So that swaps can fail: one turn lets another block start, and the next lets it read what this warp read.
    for (int turn = 0; turn < 2; ++turn) d.emit([](Warp& warp, const Instruction&, Mask) { warp.give_way(); }, {});
    operands = operands + d.read_vector(d[3], type);
  }
  if (type.bits == 128) d.emit(swap_128_bits, operands);
  else d.emit(run_atomic, operands, Atomic{reduction, u32(d.take_vector()), returns});
}

// The operands are the address, the mbarrier's, and the values.
void run_signalling(Warp& warp, const Instruction& in, Mask lanes) {
  const Reduction& reduction = in.detail<Reduction>();
  const u32 elements = in.operand_count - 2, bytes = reduction.type->bytes();
  Pointers pointers;
  warp.locate(in, lanes, in[0], elements * bytes, Access::async_write, pointers);
  for (int lane : each(lanes)) {
    std::array<u64, 4> values = {};
    for (u32 element = 0; element < elements; ++element) values[element] = warp.get(in[2 + element], lane);
    Mbarrier mbarrier(warp, in, lane, in[1].space, warp.address(in[1], lane));
    warp.cluster.defer(mbarrier.key(), [=, target = pointers[lane]]() mutable {
      for (u32 element = 0; element < elements; ++element) reduction.apply(target + element * bytes, values[element]);
      mbarrier.complete_bytes(elements * bytes);
    });
  }
}

void decode_async(Decoder& d) {
  const bool signals = d.take("mbarrier::complete_tx::bytes");
  take_memory_order(d), d.take_vector();
  const Reduction reduction = {d.opcode() == "st" ? Reduction::exchange : take_operation(d), &d.take_type()};
  const Space space = d.take_space();
  const Operands values = d.read_vector(d[1], *reduction.type);
  if (signals) d.emit(run_signalling, Operands{d.address(d[0], space), d.address(d[2], space)} + values, reduction);
  else d.emit(run_atomic, Operands{d.address(d[0], space)} + values, Atomic{reduction, 1, false});
}

const Family family{
    {"atom", decode_atomic}, {"red", decode_atomic}, {"st.async", decode_async}, {"red.async", decode_async}};

}  // namespace

Reduction::Operation take_operation(Decoder& d) {
  const int operation = d.take_one_of({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"});
  if (operation < 0) d.unsupported();
  return Reduction::Operation(operation);
}

u64 Reduction::combine(u64 old, u64 value, u64 replacement) const {
  if (type->is_float() && operation <= max) {
    const int bits = type->element_bits();
    const u64 low = combine_floats(*this, old, value);
    return type->count == 1 ? low : low | combine_floats(*this, old >> bits, value >> bits) << bits;
  }
  const u64 a = type->extend(old), b = type->extend(value);
  const bool is_less = type->is_signed() ? s64(b) < s64(a) : b < a;
  switch (operation) {
    case add: return a + b;
    case min: return is_less ? b : a;
    case max: return is_less ? a : b;
    case inc: return a >= b ? 0 : a + 1;
    case dec: return !a || a > b ? b : a - 1;
    case bit_and: return a & b;
    case bit_or: return a | b;
    case bit_xor: return a ^ b;
    case exchange: return b;
    default: return a == b ? replacement : a;
  }
}

u64 Reduction::apply(u8* target, u64 value, u64 replacement) const {
  if (type->bits == 32) return apply_to(*this, reinterpret_cast<u32*>(target), value, replacement);
  if (type->bits == 64) return apply_to(*this, reinterpret_cast<u64*>(target), value, replacement);
  if (type->bits == 16) return apply_to(*this, reinterpret_cast<u16*>(target), value, replacement);
  return apply_to(*this, target, value, replacement);
}

}  // namespace ptx
