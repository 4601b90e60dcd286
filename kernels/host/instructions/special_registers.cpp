// What a thread can ask about itself and its launch.
#include <time.h>

#include "../core/machine.h"
#include "../loader/builder.h"

namespace ptx {
namespace {

using W = const Warp&;
constexpr u32 kReservedForGroups = 512;  // cooperative groups keep a block's scratch here

struct Special {
  Name name;
  u64 (*value)(W, int axis_or_lane);
  bool varies_by_lane = false;
};

u64 cluster_rank(W warp) {
  const Dim3 index = warp.cluster.index, size = warp.launch.clusters();
  return (u64(index.z) * size.y + index.y) * size.x + index.x;
}

u64 zero(W, int) { return 0; }

u64 now(W warp, int) {
  if (warp.launch.observer) return warp.cluster.instructions;  // so that the run repeats
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

u64 now_high(W warp, int) { return now(warp, 0) >> 32; }

constexpr Special kSpecials[] = {
    {"%ntid", [](W warp, int axis) -> u64 { return warp.launch.block[axis]; }},
    {"%ctaid", [](W warp, int axis) -> u64 { return warp.block.index[axis]; }},
    {"%nctaid", [](W warp, int axis) -> u64 { return warp.launch.grid[axis]; }},
    {"%laneid", [](W, int lane) -> u64 { return lane; }, true},
    {"%lanemask_eq", [](W, int lane) -> u64 { return lane_bit(lane); }, true},
    {"%lanemask_lt", [](W, int lane) { return low_bits(lane); }, true},
    {"%lanemask_le", [](W, int lane) { return low_bits(lane + 1); }, true},
    {"%lanemask_gt", [](W, int lane) { return ~low_bits(lane + 1); }, true},
    {"%lanemask_ge", [](W, int lane) { return ~low_bits(lane); }, true},
    {"%warpid", [](W warp, int) -> u64 { return warp.index; }},
    {"%nwarpid", [](W, int) -> u64 { return 64; }},
    {"%smid",
     [](W warp, int) {
       return (cluster_rank(warp) * warp.cluster.blocks.size() + warp.block.rank) % warp.launch.sm_count;
     }},
    {"%nsmid", [](W warp, int) -> u64 { return warp.launch.sm_count; }},
    {"%gridid", zero},
    {"%current_graph_exec", zero},
    {"%is_explicit_cluster", [](W warp, int) -> u64 { return warp.launch.has_clusters; }},
    {"%clusterid", [](W warp, int axis) -> u64 { return warp.cluster.index[axis]; }},
    {"%nclusterid", [](W warp, int axis) -> u64 { return warp.launch.clusters()[axis]; }},
    {"%cluster_ctaid", [](W warp, int axis) -> u64 { return warp.launch.cluster.at(warp.block.rank)[axis]; }},
    {"%cluster_nctaid", [](W warp, int axis) -> u64 { return warp.launch.cluster[axis]; }},
    {"%cluster_ctarank", [](W warp, int) -> u64 { return warp.block.rank; }},
    {"%cluster_nctarank", [](W warp, int) { return warp.launch.cluster.volume(); }},
    {"%clock", now},
    {"%clock64", now},
    {"%clock_hi", now_high},
    {"%globaltimer", now},
    {"%globaltimer_lo", now},
    {"%globaltimer_hi", now_high},
    {"%envreg1", [](W warp, int) { return warp.launch.grid_workspace >> 32; }},
    {"%envreg2", [](W warp, int) { return warp.launch.grid_workspace; }},
    {"%dynamic_smem_size", [](W warp, int) -> u64 { return warp.launch.shared_bytes; }},
    {"%total_smem_size",
     [](W warp, int) {
       return round_up(warp.block.shared_end, 128) - reserved_shared(warp.launch.program.architecture);
     }},
    {"%aggr_smem_size", [](W warp, int) { return round_up(warp.block.shared_end, 128); }},
    {"%reserved_smem_offset_begin", zero},
    {"%reserved_smem_offset_0", zero},
    {"%reserved_smem_offset_1", [](W warp, int) -> u64 { return warp.block.shared_base() + kReservedForGroups; }},
    {"%reserved_smem_offset_end", [](W warp, int) -> u64 { return reserved_shared(warp.launch.program.architecture); }},
    {"%reserved_smem_offset_cap", [](W warp, int) -> u64 { return reserved_shared(warp.launch.program.architecture); }},
};

struct Reading {
  const Special* special;
  int axis;
};

void read_special(Warp& warp, const Instruction& in, Mask lanes) {
  const auto [special, axis] = in.detail<Reading>();
  if (!special->varies_by_lane) return warp.set_all(in[0], special->value(warp, axis), lanes);
  for (int lane : each(lanes)) warp.set(in[0], lane, special->value(warp, lane));
}

void read_thread_index(Warp& warp, const Instruction& in, Mask lanes) {
  warp.set_lanes(in[0], warp.thread_indices[in.detail<int>()], lanes);
}

}  // namespace

void decode_special_register(Decoder& d, const Term& term, Operand to) {
  const Name name = term.symbol;
  const int axis = term.component.empty() ? 0 : term.component[0] - 'x';
  Program& program = d.builder().loader.program;
  if (name == "%tid" && axis >= 0 && to.lane_bytes == 4) return d.emit(read_thread_index, {to}, axis);
  if (name == "%envreg1") program.uses_grid_workspace = true;
  if (name.starts_with("%reserved_smem")) program.first_shared = 0;
  for (const Special& special : kSpecials)
    if (special.name == name && axis >= 0) return d.emit(read_special, {to}, Reading{&special, axis});
  if (!name.starts_with("%envreg") && !name.starts_with("%pm")) d.unsupported("the operand " + std::string(name));
  d.emit_copy(to, d.constant(0, to.lane_bytes == 8 ? kB64 : kB32));
}

}  // namespace ptx
