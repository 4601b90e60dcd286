// cp.async.bulk and cp.reduce.async.bulk, of plain stretches of memory.
#include "bulk_transfer.h"
#include "mbarrier.h"

namespace ptx {

void Transfer::read() {
  if (!kept.empty()) return;
  for (const Piece& piece : pieces) kept.insert(kept.end(), piece.from, piece.from + piece.bytes);
  const u8* next = kept.data();
  for (Piece& piece : pieces) piece.from = next, next += piece.bytes;
}

void Transfer::land() {
  for (const Piece& piece : pieces) {
    u8* const to = reinterpret_cast<u8*>(base + piece.to);
    if (!reduction) piece.bytes == kGrain ? memmove(to, piece.from, kGrain) : memmove(to, piece.from, piece.bytes);
    for (u32 at = 0; reduction && at < piece.bytes; at += reduction->type->bytes()) {
      u64 value = 0;
      memcpy(&value, piece.from + at, reduction->type->bytes());
      reduction->apply(to + at, value);
    }
  }
}

Operands Delivery::decode(Decoder& d, int mbarrier, int blocks) {
  const bool is_multicast = d.take("multicast::cluster");
  d.ignore({"mbarrier::complete_tx::bytes", "cta_group::1"});
  return {d.address(d[0], Space::shared), d.address(d[mbarrier], Space::shared),
          is_multicast ? d.read(blocks, kB16) : d.constant(0, kPred)};
}

void Delivery::send(Warp& warp, const Instruction& in, int lane, const Transfer& transfer, u32 span, u32 alignment) {
  const bool is_multicast = in[kBlocks].lane_bytes;
  for (const u64 rank : each(is_multicast ? u16(warp.get(in[kBlocks], lane)) : 1)) {
    const auto place = [&](OperandIndex operand) {
      const u64 address = warp.address(in[operand], lane);
      return is_multicast ? rank << kRankShift | (address & low_bits(kRankShift)) : address;
    };
    u8* const to = warp.locate(in, lane, Space::shared, place(kDestination), span, alignment, Access::async_write);
    u32 bytes = 0;
    for (const Transfer::Piece& piece : transfer.pieces) {
      if (!transfer.reduction) memset(to + piece.to, kPoison, piece.bytes);
      bytes += piece.bytes;
    }
    Mbarrier mbarrier(warp, in, lane, Space::shared, place(kMbarrier));
    warp.cluster.defer(mbarrier.key(), [=, copy = Transfer{transfer.pieces, transfer.reduction, u64(to)}]() mutable {
      copy.land();
      mbarrier.complete_bytes(bytes);
    });
  }
}

namespace {

// The last two operands are the source and its size. The detail is the reduction.
Transfer take_source(Warp& warp, const Instruction& in, int lane) {
  const Operand& source = in[in.operand_count - 2];
  const u32 bytes = warp.get(in[in.operand_count - 1], lane);
  if (bytes % kGrain) warp.fail(in, lane, text("a bulk copy of %u bytes: it must be a multiple of %u", bytes, kGrain));
  const u8* from = bytes ? warp.locate(in, lane, source.space, warp.address(source, lane), bytes, kGrain, Access::async_read) : nullptr;
  return {{{0, from, bytes}}, in.detail<std::optional<Reduction>>()};
}

void copy_to_shared(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes))
    if (const Transfer transfer = take_source(warp, in, lane); transfer.pieces[0].bytes)
      Delivery::send(warp, in, lane, transfer, transfer.pieces[0].bytes, kGrain);
}

void copy_to_global(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes)) {
    Transfer transfer = take_source(warp, in, lane);
    const u32 bytes = transfer.pieces[0].bytes;
    if (!bytes) continue;
    const Access access = transfer.reduction ? Access::atomic : Access::async_write;
    transfer.base = u64(warp.locate(in, lane, Space::global, warp.address(in[0], lane), bytes, kGrain, access));
    BulkGroups::of(warp, lane).start(std::move(transfer));
  }
}

// The writes stay in flight.
void wait_until_read(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes)) {
    BulkGroups::Queue& queue = BulkGroups::of(warp, lane);
    queue.visit(queue.before_newest(in.detail<u64>()), [](Transfer& transfer) { transfer.read(); });
  }
  warp.synchronized(in, lanes, Sync::wait);
}

template <bool reduces>
void decode_copy(Decoder& d) {
  const Space to = d.take_space(), from = d.take_space();
  std::optional<Reduction> reduction;
  if (reduces) reduction = {take_operation(d), &d.take_type()};
  d.ignore({"bulk_group", "noftz", "L2::cache_hint"});
  const Operands source{d.address(d[1], from), d.read(2, kB32)};
  if (to == Space::shared) d.emit(copy_to_shared, Delivery::decode(d, 3, 4) + source, reduction);
  else d.emit(copy_to_global, Operands{d.address(d[0], to)} + source, reduction);
}

const Family family{
    {"cp.async.bulk", decode_copy<false>},
    {"cp.reduce.async.bulk", decode_copy<true>},
    {"cp.async.bulk.prefetch", [](Decoder& d) { d.ignore({""}); }},
    {"cp.async.bulk.commit_group", [](Decoder& d) { d.emit(BulkGroups::commit, {}); }},
    {"cp.async.bulk.wait_group", [](Decoder& d) { d.emit(d.take("read") ? wait_until_read : BulkGroups::wait, {}, d[0].value); }},
};

}  // namespace
}  // namespace ptx
