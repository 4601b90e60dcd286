// Loads and stores, and the hints about caches, which have no effect here.
#include "lanewise.h"
#include "memory_order.h"

namespace ptx {
namespace {

template <class T>
using Lane = std::conditional_t<sizeof(T) == 8, u64, u32>;

// The operands are the address, and then the elements of the vector.
template <class T>
void gather(Warp& warp, const Instruction& in, Mask lanes, const Pointers& pointers) {
  for (u32 element = 0; element + 1 < in.operand_count; ++element) {
    write_lanes<Lane<T>>(warp, in[element + 1], lanes, [&](Lane<T>* __restrict results) {
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) results[lane] = reinterpret_cast<const T*>(pointers[lane])[element];
    });
  }
}

template <class T>
void load(Warp& warp, const Instruction& in, Mask lanes) {
  Pointers pointers;
  warp.locate(in, lanes, in[0], sizeof(T) * (in.operand_count - 1), Access::read, pointers);
  gather<T>(warp, in, lanes, pointers);
}

// For parameters and constants, which nothing writes, at an address that is the same for all lanes.
template <class T>
void load_once(Warp& warp, const Instruction& in, Mask lanes) {
  const u32 count = in.operand_count - 1, bytes = count * sizeof(T);
  const u8* source =
      warp.locate(in, first_lane(lanes), in[0].space, warp.address(in[0], 0), bytes, bytes, Access::read);
  for (u32 element = 0; element < count; ++element)
    warp.set_all(in[element + 1], reinterpret_cast<const T*>(source)[element], lanes);
}

struct Element {
  u32 bytes;
  Handler load, load_once;
  void (*gather)(Warp&, const Instruction&, Mask, const Pointers&);
  Handler store, store_strong;
};

void load_strong(Warp& warp, const Instruction& in, Mask lanes) {
  const Element& element = in.detail<Element>();
  const u64 address = warp.address(in[0], first_lane(lanes));
  Pointers pointers;
  warp.locate(in, lanes, in[0], element.bytes * (in.operand_count - 1), Access::volatile_read, pointers);
  element.gather(warp, in, lanes, pointers);
  order_cpu_memory();
  u64 saw = 0;
  for (int lane : each(lanes))
    for (u32 index = 1; index < in.operand_count; ++index)
      saw = mix(saw + u64(pointers[lane]), warp.get(in[index], lane));
  warp.poll(in, lanes, saw, {Wait::memory, address});
}

template <class T, Access access>
void store(Warp& warp, const Instruction& in, Mask lanes) {
  Pointers pointers;
  warp.locate(in, lanes, in[0], sizeof(T) * (in.operand_count - 1), access, pointers);
  if (access == Access::volatile_write) order_cpu_memory();
  for (u32 element = 0; element + 1 < in.operand_count; ++element) {
    const Lane<T>* values = warp.values<Lane<T>>(in[element + 1]);
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) reinterpret_cast<T*>(pointers[lane])[element] = values[lane];
  }
}

template <class T, class Unsigned = T>
constexpr Element kElement = {sizeof(T),
                              load<T>,
                              load_once<T>,
                              gather<T>,
                              store<Unsigned, Access::write>,
                              store<Unsigned, Access::volatile_write>};

const Element& element_for(const Type& type) {
  if (type.bits == 8) return type.is_signed() ? kElement<s8, u8> : kElement<u8>;
  if (type.bits == 16) return type.is_signed() ? kElement<s16, u16> : kElement<u16>;
  return type.bits == 32 ? kElement<u32> : kElement<u64>;
}

void decode_ld(Decoder& d) {
  const bool is_strong = take_memory_order(d) | d.take("cv") | d.take("cg");
  d.take("nc"), d.take_one_of({"ca", "cs", "lu"}), d.take_vector();
  const Type& type = d.take_type();
  const Element& element = element_for(type);
  const Operand address = d.address(d[1], d.take_space());
  const Operands operands = Operands{address} + d.write_vector(d[0], type);
  const bool is_read_only = address.space == Space::param || address.space == Space::constant;
  if (is_strong && address.space != Space::local) d.emit(load_strong, operands, element);
  else d.emit(is_read_only && address.kind == Operand::constant ? element.load_once : element.load, operands);
}

void decode_st(Decoder& d) {
  const bool is_strong = take_memory_order(d);
  d.take_one_of({"wb", "cg", "cs", "wt"}), d.take_vector();
  const Type& type = d.take_type();
  const Element& element = element_for(type);
  d.emit(is_strong ? element.store_strong : element.store,
         Operands{d.address(d[0], d.take_space())} + d.read_vector(d[1], type));
}

void zero_range(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes)) {
    const u64 bytes = warp.get(in[1], lane);
    memset(warp.locate(in, lane, in[0].space, warp.address(in[0], lane), bytes, 8, Access::write), 0, bytes);
  }
}

void decode_st_bulk(Decoder& d) {
  d.take("weak");
  d.emit(zero_range, {d.address(d[0], d.take_space()), d.read(1, kB64)});
}

void decode_hint(Decoder& d) { d.ignore({""}); }

void decode_createpolicy(Decoder& d) {
  d.ignore({""});
  d.emit_copy(d.write(0, kB64), d.constant(0, kB64));
}

const Family family{
    {"ld", decode_ld},
    {"ldu", decode_ld},
    {"st", decode_st},
    {"st.bulk", decode_st_bulk},
    {"prefetch", decode_hint},
    {"prefetchu", decode_hint},
    {"applypriority", decode_hint},
    {"discard", decode_hint},
    {"createpolicy", decode_createpolicy},
};

}  // namespace
}  // namespace ptx
