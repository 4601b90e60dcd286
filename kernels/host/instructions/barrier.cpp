// Barriers of a block and of a cluster, fences, and the instructions that only steer the hardware.
#include "../core/decoder.h"
#include "../core/machine.h"

namespace ptx {
namespace {

void release_if_complete(Block& block, u32 number, const Instruction& in) {
  Barrier& barrier = block.barriers[number];
  if (barrier.expected_threads ? barrier.arrived_threads < barrier.expected_threads
                               : block.live_warps & ~barrier.waiting_warps)
    return;
  block.warps[0].synchronized(in, 0, Sync::complete, &barrier);
  for (int index : each(barrier.waiting_warps)) {
    Warp& warp = block.warps[index];
    warp.tally = barrier.tally;
    warp.synchronized(in, warp.live, Sync::pass, &barrier);
    warp.resume(warp.live);
  }
  barrier = {};
}

// A warp counts as 32 threads, once all of it that has not exited is there.
void arrive_if_whole(Warp& warp, u32 number, const Instruction& in) {
  Barrier& barrier = warp.block.barriers[number];
  if (warp.waiting(Wait::barrier, number) != warp.live || has_lane(barrier.waiting_warps, warp.index)) return;
  barrier.waiting_warps |= 1u << warp.index;
  barrier.arrived_threads += kLanes;
  barrier.expected_threads = warp.exchange.source[first_lane(warp.live)];
  barrier.tally.in_favour += __builtin_popcount(warp.live & warp.exchange.votes);
  barrier.tally.against += __builtin_popcount(warp.live & ~warp.exchange.votes);
  warp.synchronized(in, warp.live, Sync::arrive, &barrier);
  release_if_complete(warp.block, number, in);
}

// The operands are the barrier's number, its count of threads, and a vote.
u32 checked_number(Warp& warp, const Instruction& in, int lane) {
  const u32 number = warp.get(in[0], lane), threads = warp.get(in[1], lane);
  if (number >= std::size(warp.block.barriers))
    warp.fail(in, lane, text("there is no barrier %u: a block has 16", number));
  if (threads % kLanes) warp.fail(in, lane, text("a barrier of %u threads, which is not a multiple of 32", threads));
  return number;
}

void arrive_and_wait(Warp& warp, const Instruction& in, Mask lanes) {
  const u32 number = checked_number(warp, in, first_lane(lanes));
  const u32 threads = warp.get(in[1], first_lane(lanes));
  for (int lane : each(lanes == warp.live ? lanes & -lanes : lanes)) warp.exchange.source[lane] = threads;
  warp.exchange.votes ^= (warp.exchange.votes ^ warp.predicate(in[2])) & lanes;
  warp.suspend(in, lanes, {Wait::barrier, number});
  arrive_if_whole(warp, number, in);
}

void arrive(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  const u32 number = checked_number(warp, in, first_lane(lanes));
  Barrier& barrier = warp.block.barriers[number];
  barrier.arrived_threads += kLanes, barrier.expected_threads = warp.get(in[1], first_lane(lanes));
  warp.has_changed = true;
  warp.synchronized(in, lanes, Sync::arrive, &barrier);
  release_if_complete(warp.block, number, in);
}

void collect_tally(Warp& warp, const Instruction& in, Mask lanes) {
  const u32 answers[] = {warp.tally.in_favour, !warp.tally.against, warp.tally.in_favour != 0};
  warp.set_all(in[0], answers[in.detail<int>()], lanes);
}

void decode_barrier(Decoder& d) {
  enum { waits, only_arrives, reduces };
  d.take("cta"), d.take("aligned");
  const int kind = d.take_one_of({"sync", "arrive", "red"}), first = kind == reduces;
  const bool has_count = d.count() > 1 + 2 * first;
  d.emit(kind == only_arrives ? arrive : arrive_and_wait,
         {d.read(first, kB32), has_count ? d.read(first + 1, kB32) : d.constant(0, kB32),
          kind == reduces ? d.read(d.count() - 1, kPred) : d.constant(0, kPred)});
  if (kind == reduces) d.emit(collect_tally, {d.write(0, d.take_type())}, d.take_one_of({"popc", "and", "or"}));
}

void release_cluster_if_complete(Cluster& cluster, const Instruction& in) {
  if (!cluster.arrived_threads || cluster.arrived_threads < cluster.live_threads) return;
  cluster.arrived_threads = 0;
  cluster.blocks[0]->warps[0].synchronized(in, 0, Sync::complete, &cluster);
  for (const auto& block : cluster.blocks) {
    for (Warp& warp : block->warps) {
      warp.at_cluster_barrier = 0;
      const Mask lanes = warp.waiting(Wait::cluster_barrier);
      if (lanes) warp.synchronized(in, lanes, Sync::pass, &cluster), warp.resume(lanes);
    }
  }
}

void arrive_in_cluster(Warp& warp, const Instruction& in, Mask lanes) {
  if (const Mask early = lanes & warp.at_cluster_barrier)
    warp.fail(in, first_lane(early), "a second arrival at the cluster's barrier, with no wait after the first");
  warp.at_cluster_barrier |= lanes, warp.to_wait_for_cluster |= lanes, warp.has_changed = true;
  warp.cluster.arrived_threads += __builtin_popcount(lanes);
  warp.synchronized(in, lanes, Sync::arrive, &warp.cluster);
  release_cluster_if_complete(warp.cluster, in);
}

void wait_for_cluster(Warp& warp, const Instruction& in, Mask lanes) {
  if (const Mask absent = lanes & ~warp.to_wait_for_cluster)
    warp.fail(in, first_lane(absent), "deadlock: a wait for the cluster's barrier, with no arrival before it");
  warp.to_wait_for_cluster &= ~lanes;
  if (const Mask passing = lanes & ~warp.at_cluster_barrier) warp.synchronized(in, passing, Sync::pass, &warp.cluster);
  if (const Mask held = lanes & warp.at_cluster_barrier) warp.suspend(in, held, {Wait::cluster_barrier});
}

void fence(Warp& warp, const Instruction& in, Mask lanes) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  warp.synchronized(in, lanes, Sync::fence);
}

void sleep(Warp& warp, const Instruction&, Mask) { warp.cluster.has_slept = true; }

template <Handler handler>
void decode_any_form(Decoder& d) {
  d.ignore({""});
  d.emit(handler, {});
}

// Launches run one after another, and registers are not scarce.
void decode_nothing(Decoder& d) { d.ignore({""}); }

const Family family{
    {"bar", decode_barrier},
    {"barrier", decode_barrier},
    {"barrier.cluster.arrive", decode_any_form<arrive_in_cluster>},
    {"barrier.cluster.wait", decode_any_form<wait_for_cluster>},
    {"fence", decode_any_form<fence>},
    {"membar", decode_any_form<fence>},
    {"nanosleep", decode_any_form<sleep>},
    {"griddepcontrol.wait", decode_any_form<fence>},
    {"griddepcontrol", decode_nothing},
    {"setmaxnreg", decode_nothing},
    {"pmevent", decode_nothing},
};

}  // namespace

void settle_barriers(Warp& warp, const Instruction& in) {
  for (u32 number = 0; number < std::size(warp.block.barriers); ++number) {
    if (warp.live) arrive_if_whole(warp, number, in);
    else if (warp.block.barriers[number].waiting_warps) release_if_complete(warp.block, number, in);
  }
  release_cluster_if_complete(warp.cluster, in);
}

}  // namespace ptx
