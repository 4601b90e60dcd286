// cp.async. A copy's destination holds poison from its start until something waits for it.
#include "commit_groups.h"
#include "mbarrier.h"
#include "../core/decoder.h"

namespace ptx {
namespace {

struct Copy {
  u8* to;
  const u8* from;
  u32 bytes, bytes_read;  // the rest become zeros

  void land() const {
    if (bytes_read == 16) return void(memcpy(to, from, 16));
    memcpy(to, from, bytes_read);
    memset(to + bytes_read, 0, bytes - bytes_read);
  }
};

using Groups = CommitGroups<Copy>;

// The operands are the destination, the source, and either how many bytes to read or whether to read none.
void start(Warp& warp, const Instruction& in, Mask lanes) {
  const u32 bytes = in.detail<u32>();
  u32 bytes_read[kLanes];
  Mask whole = 0;
  for (int lane : each(lanes)) {
    bytes_read[lane] = in[2].lane_bytes ? warp.get(in[2], lane) : warp.get(in[2], lane) ? 0 : bytes;
    if (bytes_read[lane] > bytes) warp.fail(in, lane, text("cp.async reads %u bytes for a copy of %u", bytes_read[lane], bytes));
    whole |= Mask(bytes_read[lane] == bytes) << lane;
  }
  Pointers to, from;
  warp.locate(in, lanes, in[0], bytes, Access::async_write, to);
  warp.locate(in, whole, in[1], bytes, Access::async_read, from);
  Groups::Queue* const queues = &Groups::of(warp, 0);
  for (int lane : each(lanes)) {
    if (bytes_read[lane] && !has_lane(whole, lane))
      from[lane] = warp.locate(in, lane, in[1].space, warp.address(in[1], lane), bytes_read[lane], bytes, Access::async_read);
    for (u32 word = 0; word < bytes; word += 4) memset(to[lane] + word, kPoison, 4);
    queues[lane].start({to[lane], from[lane], bytes, bytes_read[lane]});
  }
}

// The detail is whether the arrival is one more than the mbarrier expects.
void arrive_when_landed(Warp& warp, const Instruction& in, Mask lanes) {
  Groups::Queue* const queues = &Groups::of(warp, 0);
  while (lanes) {  // once for each mbarrier
    const u64 address = warp.address(in[0], first_lane(lanes));
    Mbarrier mbarrier(warp, in, first_lane(lanes), in[0].space, address);
    std::array<u64, kLanes> started;
    Mask together = 0;
    for (int lane : each(lanes))
      if (warp.address(in[0], lane) == address) together |= lane_bit(lane), started[lane] = queues[lane].started();
    if (in.detail<bool>()) mbarrier.add_pending(__builtin_popcount(together));
    warp.cluster.defer(mbarrier.key(), [=]() mutable {
      for (int lane : each(together)) queues[lane].land(started[lane]), mbarrier.arrive();
    });
    lanes &= ~together;
  }
}

void decode_start(Decoder& d) {
  const int count = d.count() - d.take("L2::cache_hint");
  d.ignore({"ca", "cg", "shared", "global", "L2::"});
  const Operand limit = count > 3 ? d.read(3, d.register_bits(d[3]) == 1 ? kPred : kB32) : d.read(2, kB32);
  d.emit(start, {d.address(d[0], Space::shared), d.address(d[1], Space::global), limit}, u32(d[2].value));
}

void decode_wait_all(Decoder& d) {
  d.emit(Groups::commit, {});
  d.emit(Groups::wait, {}, u64(0));
}

void decode_arrive(Decoder& d) {
  d.take_type();
  d.emit(arrive_when_landed, {d.address(d[0], d.take_space())}, !d.take("noinc"));
}

const Family family{
    {"cp.async", decode_start},
    {"cp.async.commit_group", [](Decoder& d) { d.emit(Groups::commit, {}); }},
    {"cp.async.wait_group", [](Decoder& d) { d.emit(Groups::wait, {}, d[0].value); }},
    {"cp.async.wait_all", decode_wait_all},
    {"cp.async.mbarrier.arrive", decode_arrive},
};

}  // namespace
}  // namespace ptx
