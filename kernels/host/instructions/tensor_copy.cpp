// cp.async.bulk.tensor and cp.reduce.async.bulk.tensor: TMA's boxes, tiled or im2col.
#include "bulk_transfer.h"
#include "swizzle.h"
#include "tensor_map.h"

namespace ptx {
namespace {

constexpr u32 kSharedAlignment = 128;
constexpr u16 kZeros[8] = {}, kNans[8] = {0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7, 0x7ff7};

// The last operands are the map, the coordinates, and then the offsets of im2col.
struct Form {
  int axes, first_operand;
  bool is_im2col;
  std::optional<Reduction::Operation> reduction;
};

// The lines of a box, in the order in which shared memory holds them.
class Box {
 public:
  Box(Warp& warp, const Instruction& in, int lane, bool is_store);

  u32 span() const { return lines_ * pitch_; }

  // Calls visit(offset, global, bytes) for each 16 bytes of a box at the shared address. Only `bytes` of them are in
  // the tensor.
  template <class Visit>
  void walk(u32 shared, Access access, Visit visit) {
    const u32 element_bytes = map.type().bytes();
    const s64 first = corner_[0] * element_bytes, exact = (map.last[0] + s64(1)) * element_bytes;
    const s64 length = is_store_ ? round_up(exact, kGrain) : exact;  // a store does write past the last element
    const s64 begin = greater<s64>(first, 0), end = lesser(first + line_bytes_, length);
    for (u32 line = 0; line < lines_; ++line, advance()) {
      const s64 start = begin < end ? line_start() : -1;
      u8* const inside = start < 0 ? nullptr : warp_.locate(in_, lane_, Space::global, map.address + start + begin, end - begin, kGrain, access);
      for (s64 at = first; at < first + line_bytes_; at += kGrain) {
        const u32 offset = swizzled(shared + line * pitch_ + (at - first), kGrain << map.swizzle) - shared;
        const u32 bytes = inside && at >= begin ? clamp<s64>(end - at, 0, kGrain) : 0;
        visit(offset, bytes ? inside + (at - begin) : nullptr, bytes);
      }
    }
  }

  const TensorMap map;

 private:
  s64 line_start() const;  // or -1, outside the tensor
  void advance();

  Warp& warp_;
  const Instruction& in_;
  const int lane_;
  const bool is_store_;
  // Each axis runs from its corner up to `last_`, and then again from `first_`.
  s64 corner_[TensorMap::kMostAxes], first_[TensorMap::kMostAxes], last_[TensorMap::kMostAxes];
  u16 offsets_[TensorMap::kMostAxes] = {};
  u32 lines_ = 1, line_bytes_, pitch_;
};

Box::Box(Warp& warp, const Instruction& in, int lane, bool is_store)
    : map(TensorMap::read(warp, in, lane, warp.address(in[in.detail<Form>().first_operand], lane))), warp_(warp),
      in_(in), lane_(lane), is_store_(is_store) {
  const Form& form = in.detail<Form>();
  const auto refuse = [&](const std::string& why) { warp.fail(in, lane, "an illegal tensor copy: " + why); };
  if (map.last_axis + 1 != form.axes || map.is_im2col != form.is_im2col)
    refuse(text("its map is %s, with %d axes", map.is_im2col ? "im2col" : "tiled", map.last_axis + 1));
  line_bytes_ = (map.box_last[0] + 1) * map.type().bytes();
  pitch_ = map.swizzle ? kGrain << map.swizzle : line_bytes_;
  if (line_bytes_ % kGrain || line_bytes_ > pitch_) refuse(text("its box has lines of %u bytes", line_bytes_));

  const Operand* const coordinates = &in[form.first_operand + 1];
  for (int axis = 0; axis < form.axes; ++axis) {
    first_[axis] = corner_[axis] = s32(warp.get(coordinates[axis], lane));
    last_[axis] = form.is_im2col ? INT64_MAX : corner_[axis] + map.box_last[axis];
    if (is_store && corner_[axis] < 0) refuse(text("a store starts at %ld along axis %d", corner_[axis], axis));
    if (!axis) continue;
    if (!map.steps[axis]) refuse(text("its map has no step along axis %d", axis));
    lines_ = form.is_im2col ? map.box_last[1] + 1 : lines_ * (map.box_last[axis] / map.steps[axis] + 1);
    if (!form.is_im2col || axis == map.last_axis) continue;
    first_[axis] = map.lower[axis - 1], last_[axis] = s64(map.last[axis]) + map.upper[axis - 1];
    if (!is_store) offsets_[axis] = warp.get(coordinates[form.axes + axis - 1], lane);
    if (corner_[axis] < first_[axis] || corner_[axis] > last_[axis])
      refuse(text("it starts at %ld along axis %d, outside the corners %ld and %ld", corner_[axis], axis, first_[axis], last_[axis]));
  }
  if (corner_[0] * map.type().bytes() % kGrain)
    refuse(text("it starts at element %ld of the fastest axis, which is no multiple of %u bytes", corner_[0], kGrain));
}

s64 Box::line_start() const {
  s64 start = 0;
  for (int axis = 1; axis <= map.last_axis; ++axis) {
    const u64 coordinate = corner_[axis] + offsets_[axis];
    if (coordinate > map.last[axis]) return -1;
    start += coordinate * map.stride_bytes[axis - 1];
  }
  return start;
}

void Box::advance() {
  for (int axis = 1; axis <= map.last_axis && (corner_[axis] += map.steps[axis]) > last_[axis]; ++axis)
    corner_[axis] = first_[axis];
}

void load(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes)) {
    Box box(warp, in, lane, false);
    const u8* const fill = reinterpret_cast<const u8*>(box.map.fills_nan ? kNans : kZeros);
    Transfer transfer;
    box.walk(warp.address(in[Delivery::kDestination], lane), Access::async_read, [&](u32 offset, u8* global, u32 bytes) {
      if (bytes) transfer.pieces.push_back({offset, global, bytes});
      if (bytes < kGrain) transfer.pieces.push_back({offset + bytes, fill, kGrain - bytes});
    });
    Delivery::send(warp, in, lane, transfer, box.span(), kSharedAlignment);
  }
}

void store(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes)) {
    Box box(warp, in, lane, true);
    Transfer transfer;
    if (const auto operation = in.detail<Form>().reduction) transfer.reduction = {*operation, &box.map.type()};
    const u32 shared = warp.address(in[0], lane);
    const u8* const from = warp.locate(in, lane, Space::shared, shared, box.span(), kSharedAlignment, Access::async_read);
    box.walk(shared, transfer.reduction ? Access::atomic : Access::async_write, [&](u32 offset, u8* global, u32 bytes) {
      if (bytes) transfer.pieces.push_back({u64(global), from + offset, bytes});
    });
    BulkGroups::of(warp, lane).start(std::move(transfer));
  }
}

template <bool reduces>
void decode_copy(Decoder& d) {
  const bool is_load = d.take_space() == Space::shared;
  d.take_space();
  const int axes = 1 + d.take_one_of({"1d", "2d", "3d", "4d", "5d"});
  const bool is_im2col = d.take_one_of({"tile", "im2col", "im2col_no_offs"}) > 0;
  d.ignore({"bulk_group", "L2::cache_hint"});
  const Term& box = d[is_load];
  Operands operands = is_load ? Delivery::decode(d, 2, 3 + is_im2col) : Operands{d.address(d[1], Space::shared)};
  const Form form{axes, int(operands.size()), is_im2col, reduces ? std::optional(take_operation(d)) : std::nullopt};
  operands = operands + Operands{d.address(box, Space::generic)} + d.read_vector(box.items.back(), kB32);
  d.emit(is_load ? load : store, is_load && is_im2col ? operands + d.read_vector(d[3], kB16) : operands, form);
}

const Family family{{"cp.async.bulk.tensor", decode_copy<false>}, {"cp.reduce.async.bulk.tensor", decode_copy<true>}};

}  // namespace
}  // namespace ptx
