// Counts instructions, idle lanes, bank conflicts and sectors, by source line.
#include "../core/machine.h"
#include "neighbours.h"
#include "requests.h"

namespace ptx {
namespace {

struct SharedTally {
  u64 accesses = 0, needed = 0, taken = 0;
  bool is_possible = true;  // whether ptxas could have made the accesses this wide

  void add(Turns turns) { ++accesses, needed += turns.needed, taken += turns.taken; }
};

// Of one instruction.
struct Counts {
  enum Kind : u8 { unknown, plain, matrix, copy, fragment, uncounted };

  u64 executions = 0, active_lanes = 0;
  Traffic loads, stores;
  SharedTally as_written, joined[2];  // into 8 bytes, and into 16
  u32 bytes_around = 0;
  Kind kind = unknown;

  const SharedTally& shared() const {
    for (int wide : {1, 0})
      if (joined[wide].is_possible && bytes_around) return joined[wide];
    return as_written;
  }
};

// As on a GPU, TMA and wgmma go round the counted path.
Counts::Kind kind_of(Name opcode) {
  const auto is = [&](Name prefix) { return opcode.starts_with(prefix); };
  if (is("ldmatrix") || is("stmatrix")) return Counts::matrix;
  if (is("cp.async.c")) return Counts::copy;
  if (is("wmma")) return Counts::fragment;
  const bool is_plain = is("ld.") || is("ldu.") || is("st.") || is("atom.") || is("red.");
  return is_plain && !is("st.bulk") && opcode.find(".async") == Name::npos ? Counts::plain : Counts::uncounted;
}

class Counters : public Observer {
 public:
  void run(Launch& launch) override {
    program_ = &launch.program;
    neighbours_ = std::make_unique<Neighbours>(launch.program);
    counts_.assign(program_->code.size(), {});
    Observer::run(launch);
    for (const Instruction& in : program_->code) add_row(in);
  }

  void executing(const Warp&, const Instruction& in, Mask active, Mask) override {
    ++of(in).executions, of(in).active_lanes += __builtin_popcount(active);
  }

  void accessed(const Warp& warp, const Instruction& in, Mask lanes, const Pointers& at, u64 bytes,
                Access access) override {
    Counts& counts = of(in);
    if (counts.kind == Counts::unknown) counts.kind = kind_of(opcode(in));
    if (counts.kind == Counts::fragment) gather_fragment(warp, in, first_lane(lanes), at, bytes, access);
    else if (counts.kind != Counts::uncounted) count(warp, in, {lanes, at, u32(bytes)}, access);
  }

  std::string report() const override { return "[" + rows_ + "]"; }

 private:
  Counts& of(const Instruction& in) { return counts_[&in - program_->code.data()]; }
  Name opcode(const Instruction& in) const { return program_->origins[in.origin].opcode; }

  // A generic address may lead each lane to another space.
  void count(const Warp& warp, const Instruction& in, Request request, Access access) {
    Mask shared = 0, global = 0;
    const Region* region = nullptr;
    for (int lane : each(request.lanes)) {
      if (request[lane] - u64(warp.block.shared) < warp.block.shared_end) {
        shared |= lane_bit(lane);
        continue;
      }
      if (!region || request[lane] - region->start >= region->bytes) region = warp.launch.region_at(request[lane]);
      if (region && region->space == Space::global) global |= lane_bit(lane);
    }
    const bool is_load = access == Access::read || access == Access::volatile_read || access == Access::async_read;
    const bool is_uncached = opcode(in).starts_with("cp.async.cg");
    const auto traffic = is_uncached ? uncached_traffic : global_traffic;
    if (global && access != Access::atomic)
      (is_load ? of(in).loads : of(in).stores) += traffic({global, request.at, request.bytes});
    if (!shared || is_uncached) return;  // what the L2 delivers takes no counted turn
    const Sharing sharing = access == Access::atomic || of(in).kind == Counts::copy ? Sharing::in_turn
                            : is_load && of(in).kind == Counts::plain               ? Sharing::broadcast
                                                                                    : Sharing::together;
    count_shared(in, {shared, request.at, request.bytes}, sharing);
  }

  // Counts it at each width that it may have been given. A wider access is charged to its first part.
  void count_shared(const Instruction& in, Request request, Sharing sharing) {
    Counts& counts = of(in);
    counts.as_written.add(shared_turns(request, sharing));
    if (!counts.bytes_around) counts.bytes_around = neighbours_->bytes_around(in, request.bytes);
    for (int wide : {0, 1}) {
      SharedTally& joined = counts.joined[wide];
      const u32 width = 8 << wide, within = request[first_lane(request.lanes)] % width;
      joined.is_possible &= width > request.bytes && !(~counts.bytes_around & low_bits(width) << (16 - within));
      for (int lane : each(joined.is_possible ? request.lanes : 0)) joined.is_possible &= request[lane] % width == within;
      if (joined.is_possible && !within) joined.add(shared_turns({request.lanes, request.at, width}, sharing));
    }
  }

  // wmma announces a line at a time. The GPU takes 8 lines at once, four lanes to each.
  void gather_fragment(const Warp& warp, const Instruction& in, int line, const Pointers& at, u32 bytes, Access access) {
    lines_[line % 8] = at[line];
    if (line % 8 < 7) return;
    const Name name = opcode(in);
    const bool has_pairs = name.ends_with("64") || (name.ends_with("32") && !name.ends_with("tf32"));
    const u32 width = has_pairs ? 8 : 4;
    for (u32 along = 0; along < bytes; along += 4 * width) {
      Pointers pointers;
      for (int lane = 0; lane < kLanes; ++lane) pointers[lane] = lines_[lane / 4] + along + lane % 4 * width;
      count(warp, in, {kAllLanes, pointers, width}, access);
    }
  }

  // The fields of Line in pipeline/measure/host_counters.py.
  void add_row(const Instruction& in) {
    const Counts& counts = of(in);
    if (!counts.executions) return;
    const bool begins_statement = &in == program_->code.data() || (&in)[-1].origin != in.origin;
    const SharedTally& shared = counts.shared();
    rows_ += (rows_.empty() ? "[" : ",[") + json_string(program_->where(in));
    for (u64 value : {counts.executions * begins_statement, counts.active_lanes * begins_statement, shared.accesses,
                      shared.needed, shared.taken, counts.loads.used, counts.loads.moved, counts.stores.used,
                      counts.stores.moved})
      rows_ += text(",%lu", value);
    rows_ += "]";
  }

  const Program* program_;
  std::unique_ptr<Neighbours> neighbours_;
  std::vector<Counts> counts_;
  u8* lines_[8];
  std::string rows_;
};

const ObserverKind kind{"counters", [](const void*) -> Observer* { return new Counters; }};

}  // namespace
}  // namespace ptx
