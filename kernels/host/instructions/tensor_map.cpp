// tensormap.replace and tensormap.cp_fenceproxy, with which a kernel edits its own maps.
#include "tensor_map.h"

#include "../core/decoder.h"

namespace ptx {
namespace {

constexpr u32 kAlignment = 64;
constexpr Name kElements[] = {"u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32", "f64", "bf16"};

struct Field {
  Name name;
  size_t offset, bytes;
  int count = 1, less = 0;
};

#define FIELD(member) offsetof(TensorMap, member), sizeof(std::remove_extent_t<decltype(TensorMap::member)>)
constexpr Field kFields[] = {
    {"global_address", FIELD(address)},
    {"global_stride", FIELD(stride_bytes), TensorMap::kMostAxes - 1},
    {"global_dim", FIELD(last), TensorMap::kMostAxes, 1},
    {"box_dim", FIELD(box_last), TensorMap::kMostAxes, 1},
    {"element_stride", FIELD(steps), TensorMap::kMostAxes},
    {"rank", FIELD(last_axis)},
    {"elemtype", FIELD(element)},
    {"interleave_layout", FIELD(interleave)},
    {"swizzle_mode", FIELD(swizzle)},
    {"swizzle_atomicity", FIELD(atomicity)},
    {"fill_mode", FIELD(fills_nan)},
};
#undef FIELD

// A kernel may build a whole map in this way, so an edit marks it as one.
void replace(Warp& warp, const Instruction& in, Mask lanes) {
  const Field& field = in.detail<Field>();
  for (int lane : each(lanes)) {
    u8* const map = warp.locate(in, lane, in[0].space, warp.address(in[0], lane), sizeof(TensorMap), kAlignment, Access::write);
    const u64 value = warp.get(in[1], lane) - field.less;
    memcpy(map + field.offset, &value, field.bytes);
    reinterpret_cast<TensorMap*>(map)->mark = TensorMap::kMark;
  }
}

void publish(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  const int lane = first_lane(lanes);
  const auto locate = [&](const Operand& map, Access access) {
    return warp.locate(in, lane, map.space, warp.address(map, lane), sizeof(TensorMap), kAlignment, access);
  };
  memcpy(locate(in[0], Access::write), locate(in[1], Access::read), sizeof(TensorMap));
  warp.synchronized(in, lanes, Sync::fence);
}

void decode_replace(Decoder& d) {
  d.ignore({"tile", "b1024"});
  for (Field field : kFields) {
    if (!d.take(field.name)) continue;
    const u64 axis = field.count > 1 ? d[1].value : 0, choice = d[d.count() - 1].value;
    const bool is_later_than_hopper = (field.name == "elemtype" && choice >= std::size(kElements)) ||
                                      (field.name == "swizzle_mode" && choice > 3) ||
                                      (field.name == "swizzle_atomicity" && choice);
    if (is_later_than_hopper || (field.name == "interleave_layout" && choice)) d.unsupported();
    const Operands operands{d.address(d[0], d.take_space()), d.read(d.count() - 1, d.take_type())};
    field.offset += axis * field.bytes;
    if (axis < u64(field.count)) d.emit(replace, operands, field);  // CUTLASS also sets the stride after the last
  }
}

void decode_publish(Decoder& d) {
  d.ignore({""});
  d.emit(publish, {d.address(d[0], Space::global), d.address(d[1], Space::shared)});
}

const Family family{{"tensormap.replace", decode_replace}, {"tensormap.cp_fenceproxy", decode_publish}};

}  // namespace

TensorMap TensorMap::read(Warp& warp, const Instruction& in, int lane, u64 address) {
  TensorMap map;
  if (!warp.launch.region_at(address))
    warp.fail(in, lane, "a tensor map must be a __grid_constant__ parameter, or in constant or global memory");
  memcpy(&map, warp.locate(in, lane, Space::global, address, sizeof map, kAlignment, Access::async_read), sizeof map);
  if (map.mark != kMark || map.element >= std::size(kElements) || map.swizzle > 3)
    warp.fail(in, lane, text("there is no tensor map at %#lx", address));
  return map;
}

const Type& TensorMap::type() const { return *find_type(kElements[element]); }

}  // namespace ptx
