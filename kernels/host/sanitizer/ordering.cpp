#include "ordering.h"

namespace ptx {

void Ordering::begin(const Launch& launch) {
  warps_.clear(), groups_.clear(), last_warp_ = nullptr;
  launch_start_ = history.tick();
  if (!launch.overlaps) all_done_ = launch_start_;
}

void Ordering::start(const Cluster& cluster) {
  Group& group = groups_[&cluster] = {{}, std::vector<Clock>(cluster.blocks.size())};
  ++clusters_;
  for (const auto& block : cluster.blocks) {
    ++blocks_;
    for (const Warp& warp : block->warps) {
      warps_[&warp] = {u32(places_.size()), blocks_, clusters_, agents_, &group};
      places_.push_back({block->index, cluster.launch.block, warp.index});
      agents_ += Site::delivery;
    }
  }
}

Ordering::Lanes& Ordering::find_lanes(const Warp& warp) {
  last_warp_ = &warp;
  return *(last_lanes_ = &warps_[&warp]);
}

Stamp Ordering::stamp(Lanes& mine, const Site& site) {
  mine.met = Site::none;
  const u32 agent = site.agent == Site::delivery ? agents_++ : mine.agent + site.agent;
  return {&site, agent, history.now(), mine.warp, mine.block, mine.cluster};
}

std::string Ordering::describe_thread(const Stamp& stamp, int lane) const {
  const Place& place = places_[stamp.warp];
  return "thread " + describe(place.shape.at(place.warp * kLanes + lane)) + " of block " + describe(place.block) +
         (stamp.time <= launch_start_ ? " in an earlier launch" : "");
}

Clock Ordering::after_both(Clock a, Clock b) {
  return {history.after_both(a.known, b.known), history.after_both(a.fenced, b.fenced)};
}

Clock Ordering::gather(const Lanes& mine, Mask lanes) {
  Clock all, last;
  for (int lane : each(lanes))
    if (mine.clocks[lane] != last) all = after_both(all, last = mine.clocks[lane]);
  return all;
}

Clock Ordering::release(const Lanes& mine, Mask lanes, bool are_reads) {
  const Clock all = gather(mine, lanes);
  return {history.after(all.known, {mine.agent, lanes, history.now(), are_reads}), all.fenced};
}

void Ordering::acquire(Lanes& mine, Mask lanes, Clock clock) {
  Clock before, after = clock;
  for (int lane : each(lanes)) {
    if (mine.clocks[lane] != before) after = after_both(before = mine.clocks[lane], clock);
    if (std::exchange(mine.clocks[lane], after) != after) mine.met = Site::none;
  }
}

void Ordering::meet(Lanes& mine, Mask lanes, Site::Meeting meeting) {
  if (mine.met >= meeting) return;
  const Clock clock = release(mine, lanes, meeting == Site::orders_reads);
  for (int lane : each(lanes)) mine.clocks[lane] = clock;
  if (lanes == kAllLanes) mine.met = meeting;
}

void Ordering::fence(Lanes& mine, Mask lanes, const Site& site) {
  if (site.fence == Site::of_async_proxy) mine.group->proxy_fence = history.tick();
  if (site.fence == Site::of_launches) acquire(mine, lanes, {history.after(0, {kEarlierLaunches, 1, history.now()})});
  if (site.fence != Site::of_memory) return;
  const Clock clock = release(mine, lanes);
  const Event fenced = history.after_both(clock.known, clock.fenced);
  for (int lane : each(lanes)) {
    mine.fences[lane] = fenced;
    if (!site.is_narrow) mine.clocks[lane].fenced = fenced;
  }
  mine.met = Site::none;
}

void Ordering::publish(const Lanes& mine, int lane, Clock& flag) {
  const Clock clock = mine.clocks[lane];
  flag = after_both(flag, {history.after_both(clock.known, mine.fences[lane]), clock.fenced});
}

void Ordering::promise(Lanes& mine, Mask lanes, const Stamp& stamp, const void* mbarrier) {
  Clock& arrived = mine.group->phases[mbarrier].arrived;
  arrived.known = history.after(arrived.known, {stamp.agent, lanes, history.now()});
}

void Ordering::arrive(Lanes& mine, const Site& site, Mask lanes, Phase& phase) {
  if (!site.is_relaxed) return void(phase.arrived = after_both(phase.arrived, release(mine, lanes)));
  for (int lane : each(lanes)) publish(mine, lane, phase.arrived);
}

// A barrier that waits for all takes an exit as an arrival.
void Ordering::complete(const Warp& warp, const void* barrier) {
  Group& group = *lanes_of(warp).group;
  Phase& phase = group.phases[barrier];
  const Block& block = warp.block;
  if (barrier >= std::begin(block.barriers) && barrier < std::end(block.barriers)) {
    const Barrier& named = *static_cast<const Barrier*>(barrier);
    const bool is_whole = !named.expected_threads || named.waiting_warps == low_bits(block.warps.size());
    if (is_whole) phase.arrived = after_both(phase.arrived, group.exited[block.rank]);
    phase.completed = std::exchange(phase.arrived, {});
    phase.is_whole_since = is_whole ? history.tick() : 0;
    return;
  }
  if (barrier == &warp.cluster)
    for (const Clock exited : group.exited) phase.arrived = after_both(phase.arrived, exited);
  phase.completed = phase.arrived;
}

void Ordering::wait(const Warp& warp, const Site& site, Mask lanes, u64 groups_left) {
  Lanes& mine = lanes_of(warp);
  const std::vector<Commit>& commits = mine.commits[site.agent];
  while (lanes) {  // once for each set of lanes that committed together
    const int lane = first_lane(lanes);
    Mask alike = lanes;
    u32 end = 0;
    for (size_t at = commits.size(), seen = 0; at-- && seen <= groups_left; ++history.steps) {
      const bool is_mine = has_lane(commits[at].lanes, lane);
      alike &= is_mine ? commits[at].lanes : ~commits[at].lanes;
      if (is_mine && seen++ == groups_left) end = commits[at].end;
    }
    lanes &= ~alike;
    if (!end) continue;
    if (site.agent != Site::wgmmas) {  // a lane waits only for its own copies
      for (int waiter : each(alike)) {
        Event& known = mine.clocks[waiter].known;
        known = history.after(known, {mine.agent + site.agent, lane_bit(waiter), end, site.frees_sources});
      }
      mine.met = Site::none;
      continue;
    }
    // A wgmma is the whole warpgroup's, so its end shows that all four warps came to it.
    Event done = 0;
    for (int member = 0; member < 4; ++member) {
      const Lanes& other = lanes_of((&warp)[member - warp.index % 4]);
      const Event issue = other.wgmmas[end - 1];
      done = history.after(history.after_both(done, issue), {other.agent + site.agent, kAllLanes, issue + 1});
    }
    acquire(mine, alike, {done});
  }
}

void Ordering::synchronize(const Warp& warp, const Instruction& in, const Site& site, Mask lanes, Sync sync,
                           const void* barrier) {
  Lanes& mine = lanes_of(warp);
  switch (sync) {
    case Sync::warp: return meet(mine, lanes, site.meeting);
    case Sync::fence: return fence(mine, lanes, site);
    case Sync::complete: return complete(warp, barrier);
    case Sync::wait: return wait(warp, site, lanes, in.detail<u64>());
    case Sync::commit:
      return mine.commits[site.agent].push_back(
          {lanes, site.agent == Site::wgmmas ? u32(mine.wgmmas.size()) : history.tick()});
    case Sync::exit: {
      Clock& exited = mine.group->exited[warp.block.rank];
      return void(exited = after_both(exited, release(mine, lanes)));
    }
    case Sync::arrive:  // that of a copy was promised when it began
      if (!site.is_async()) arrive(mine, site, lanes, mine.group->phases[barrier]);
      return;
    case Sync::pass: {
      const Phase& phase = mine.group->phases[barrier];
      if (!phase.is_whole_since) return acquire(mine, lanes, phase.completed);
      for (int lane : each(lanes)) mine.clocks[lane] = phase.completed;
      mine.block_barrier = phase.is_whole_since, mine.met = Site::orders_all;
    }
  }
}

}  // namespace ptx
