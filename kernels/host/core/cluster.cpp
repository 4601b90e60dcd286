// A cluster's warps take turns. Deferred work lands only when none of them can go on without it.
#include "machine.h"

namespace ptx {
namespace {

constexpr u32 kSharedAlignment = 1024;
constexpr int kRoundsOfSpinning = 64;  // while other warps work, before it is time to look elsewhere
constexpr u64 kPatientStalls = 64;
constexpr u64 kHopelessStalls = 1 << 16;  // for loops that back off, and so never repeat themselves
constexpr size_t kMostWaitsNamed = 6;

}  // namespace

Block::Block(Cluster& cluster, u32 rank) : cluster(cluster), rank(rank) {
  const Launch& launch = cluster.launch;
  shared_end = launch.program.dynamic_shared + launch.shared_bytes;
  shared_storage.resize(shared_end + kSharedAlignment);
  shared = reinterpret_cast<u8*>(round_up(u64(shared_storage.data()), kSharedAlignment));
  const int count = round_up(launch.block.volume(), kLanes) / kLanes;
  warps.reserve(count);
  for (int index = 0; index < count; ++index) warps.emplace_back(*this, index);
}

Cluster::Cluster(const Launch& launch) : launch(launch) {
  for (u32 rank = 0; rank < launch.cluster.volume(); ++rank) blocks.push_back(std::make_unique<Block>(*this, rank));
}

void Cluster::start(u64 rank) {
  const Dim3 size = launch.cluster;
  index = launch.clusters().at(rank);
  live_threads = size.volume() * launch.block.volume();
  arrived_threads = stalls_ = 0;
  order_.clear();
  for (const auto& block : blocks) {
    const Dim3 within = size.at(block->rank);
    block->index = {index.x * size.x + within.x, index.y * size.y + within.y, index.z * size.z + within.z};
    block->live_warps = low_bits(block->warps.size());
    for (Barrier& barrier : block->barriers) barrier = {};
    memset(block->shared, launch.unwritten, block->shared_end);
    for (Warp& warp : block->warps) {
      warp.start();
      // Odd clusters run backwards, so that a missing barrier shows whichever warp it should have held.
      order_.insert(rank % 2 ? order_.begin() : order_.end(), &warp);
    }
  }
  if (launch.observer) launch.observer->started(*this);
}

Cluster::State Cluster::run(u64 until_instructions) {
  State state = stalled;
  for (int spins = 0; spins < kRoundsOfSpinning;) {
    const bool has_moved = run_round();
    if (!live_threads) return finish(), finished;
    spins += has_spun;
    if ((!has_moved || spins == kRoundsOfSpinning) && land_awaited()) spins = 0;
    else if (!has_moved && !has_spun) throw deadlock();
    else if (!has_moved) return state;
    state = busy, stalls_ = 0;
    if (instructions >= until_instructions || launch.has_failed()) return paused;
    if (gives_way) return busy;
  }
  if (!deferred_.empty()) land(0);  // a spin may poll too much for us to see what it waits for
  return state;
}

bool Cluster::run_round() {
  has_spun = has_slept = gives_way = false;
  awaited_.clear();
  const u64 before = instructions;
  bool has_moved = false;
  for (Warp* warp : order_)
    if (warp->live) has_moved |= warp->take_turn();
  return has_moved || (instructions != before && !has_spun);
}

bool Cluster::land_awaited() {
  for (size_t index = 0; index < deferred_.size(); ++index)
    for (const void* mbarrier : awaited_)
      if (deferred_[index].first == mbarrier) return land(index), true;
  return false;
}

void Cluster::land(size_t index) {
  const std::unique_ptr<Deferred> work = std::move(deferred_[index].second);
  deferred_.erase(deferred_.begin() + index);
  work->run();
}

bool Cluster::force() {
  if (!deferred_.empty()) return land(0), true;
  for (Warp* warp : order_)
    for (const auto& [owner, work] : warp->pending_)
      if (work->force(*warp)) return true;
  return false;
}

void Cluster::finish() {
  while (!deferred_.empty()) land(0);
  for (Warp* warp : order_)
    for (const auto& [owner, work] : warp->pending_) work->finish(*warp);
  if (launch.observer) launch.observer->finished(*this);
}

// Proof is a state that comes round again, which Brent's method finds whatever its period.
bool Cluster::is_stuck() {
  if (++stalls_ < kPatientStalls) return has_cycled_ = false;
  if (force()) return stalls_ = 0;
  if (has_cycled_) return true;
  if (stalls_ > 16 * kPatientStalls) return stalls_ > kHopelessStalls && (has_slept || !awaited_.empty());
  u64 fingerprint = 0;
  for (const Warp* warp : order_) fingerprint = mix(fingerprint, warp->live ? warp->fingerprint() : 0);
  has_cycled_ = stalls_ > kPatientStalls && fingerprint == fingerprint_;
  if (std::has_single_bit(stalls_)) fingerprint_ = fingerprint;
  return has_cycled_;
}

std::string Cluster::describe(const Warp& warp, const Warp::Path& path) const {
  const u64 subject = path.wait.subject;
  switch (path.wait.kind) {
    case Wait::convergence: return "for the rest of the warp";
    case Wait::members: return text("for the lanes %#010lx of the warp", subject);
    case Wait::cluster_barrier: return "for the cluster's barrier";
    case Wait::warpgroup: return "for the rest of the warpgroup to issue its wgmma";
    case Wait::memory: return text("for the value at %#lx to change", subject);
    case Wait::mbarrier:
      return text("for the mbarrier at %#lx", subject) + describe_mbarrier(warp.block.shared + subject);
    default: break;
  }
  const u32 expected = warp.block.barriers[subject].expected_threads;
  return expected ? text("for %u threads at barrier %lu", expected, subject) : "for the whole block, in __syncthreads";
}

Fault Cluster::deadlock() const {
  struct Group {
    const Block* block;
    std::string what;
    int first, count;
  };
  std::vector<Group> groups;
  for (const auto& block : blocks) {
    for (const Warp& warp : block->warps) {
      for (int lane : each(warp.live)) {
        const Warp::Path* path = warp.paths_.data();
        while (!has_lane(path->lanes, lane)) ++path;
        const std::string what = "at " + launch.program.where(*path->since) + " " + describe(warp, *path);
        size_t index = 0;
        while (index < groups.size() && (groups[index].block != block.get() || groups[index].what != what)) ++index;
        if (index == groups.size()) groups.push_back({block.get(), what, warp.index * kLanes + lane, 0});
        ++groups[index].count;
      }
    }
  }
  std::string message = "deadlock: ";
  for (size_t index = 0; index < lesser(groups.size(), kMostWaitsNamed); ++index) {
    const Group& group = groups[index];
    message += text("%sin block %s, thread %s %s %s", index ? "; " : "", ptx::describe(group.block->index).c_str(),
                    ptx::describe(launch.block.at(group.first)).c_str(),
                    group.count > 1 ? text("and %d more wait", group.count - 1).c_str() : "waits", group.what.c_str());
  }
  return {message + (groups.size() > kMostWaitsNamed ? "; and others" : "")};
}

}  // namespace ptx
