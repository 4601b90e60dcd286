// What each thread knows to have happened, from the barriers, fences, flags and waits that it has been through.
#pragma once

#include <unordered_map>

#include "../core/machine.h"
#include "history.h"
#include "site.h"

namespace ptx {

// One execution of an instruction that accesses memory.
struct Stamp {
  const Site* site;
  u32 agent;
  Event time;
  u32 warp, block, cluster;  // numbered as they start, through all launches
};

struct Clock {
  Event known = 0;
  Event fenced = 0;  // the part of it that a fence has made visible to the whole device

  bool operator==(const Clock&) const = default;
};

class Ordering {
 public:
  struct Lanes;

  void begin(const Launch& launch);
  void start(const Cluster& cluster);
  Lanes& lanes_of(const Warp& warp) { return &warp == last_warp_ ? *last_lanes_ : find_lanes(warp); }
  Stamp stamp(Lanes& mine, const Site& site);
  bool is_of_this_launch(const Stamp& stamp) const { return stamp.time > launch_start_; }
  int warp_index(const Stamp& stamp) const { return places_[stamp.warp].warp; }
  std::string describe_thread(const Stamp& stamp, int lane) const;

  // Whether all of `theirs`, or with `is_one_enough` any, made that access before this lane's present place.
  bool is_before(const Stamp& earlier, Mask theirs, bool is_read, bool is_one_enough, Lanes& mine, int lane);

  void synchronize(const Warp&, const Instruction&, const Site&, Mask lanes, Sync, const void* barrier);
  void meet(Lanes& mine, Mask lanes, Site::Meeting meeting);
  void fence(Lanes& mine, Mask lanes, const Site& site);
  void issue_wgmma(Lanes& mine) { mine.wgmmas.push_back(release(mine, kAllLanes, true).known); }
  void reset_mbarrier(Lanes& mine, const void* mbarrier) { mine.group->phases.erase(mbarrier); }
  // The mbarrier's present phase ends only after these asynchronous accesses.
  void promise(Lanes& mine, Mask lanes, const Stamp& stamp, const void* mbarrier);
  // A flag holds a Clock, whose `known` is only for the cluster of its last writer.
  void publish(const Lanes& mine, int lane, Clock& flag);
  void acquire(Lanes& mine, Mask lanes, Clock clock);

  struct Phase {
    Clock arrived, completed;
    Event is_whole_since = 0;  // of a block's barrier, if every thread waited at it
  };
  struct Group {  // a cluster
    std::unordered_map<const void*, Phase> phases;
    std::vector<Clock> exited;  // by rank
    Event proxy_fence = 0;      // the time of the last
    size_t cache_dropped = 0;   // when its L1 was last emptied, as a count of stamps
  };
  struct Commit {
    Mask lanes;
    u32 end;  // a time, or a count of wgmmas
  };
  struct Answer {
    Accesses known;
    Mask to = 0;
  };
  struct Lanes {  // of a warp
    u32 warp, block, cluster;
    u32 agent;  // the threads'; their queues follow it
    Group* group;
    Event block_barrier = 0;  // the time of the last that held the whole block
    Clock clocks[kLanes] = {};
    Event fences[kLanes] = {};         // what a flag that the lane writes would show in its cluster
    Site::Meeting met = Site::none;    // by the whole warp, with nothing new since
    std::vector<Commit> commits[4] = {};  // by queue
    std::vector<Event> wgmmas = {};  // what it had read as it issued each
    Answer answers[32] = {};  // by agent; a thread never forgets
  };

  History history;

 private:
  struct Place {
    Dim3 block, shape;
    int warp;
  };

  Lanes& find_lanes(const Warp& warp);
  bool search(Lanes& mine, int lane, const Accesses& wanted, bool is_one_enough);
  Clock after_both(Clock a, Clock b);
  Clock gather(const Lanes& mine, Mask lanes);
  Clock release(const Lanes& mine, Mask lanes, bool are_reads = false);
  void arrive(Lanes& mine, const Site& site, Mask lanes, Phase& phase);
  void complete(const Warp& warp, const void* barrier);
  void wait(const Warp& warp, const Site& site, Mask lanes, u64 groups_left);

  static constexpr u32 kEarlierLaunches = 1;  // the agent that stands for them

  std::unordered_map<const Warp*, Lanes> warps_;
  std::unordered_map<const Cluster*, Group> groups_;
  std::vector<Place> places_;  // by warp
  const Warp* last_warp_ = nullptr;
  Lanes* last_lanes_ = nullptr;
  u32 agents_ = kEarlierLaunches + 1, blocks_ = 0, clusters_ = 0;
  Event launch_start_ = 0;
  Event all_done_ = 0;  // the start of the last launch that waited for those before it
};

inline bool Ordering::is_before(const Stamp& earlier, Mask theirs, bool is_read, bool is_one_enough, Lanes& mine,
                                int lane) {
  if (earlier.block == mine.block && earlier.time <= mine.block_barrier && !earlier.site->is_async()) return true;
  if (earlier.agent == mine.agent) {
    if (is_one_enough ? has_lane(theirs, lane) : theirs == lane_bit(lane)) return true;
    theirs &= ~lane_bit(lane);
  }
  if (earlier.time <= all_done_) return true;
  if (earlier.time <= launch_start_ && search(mine, lane, {kEarlierLaunches, 1, launch_start_}, true)) return true;
  return search(mine, lane, {earlier.agent, theirs, earlier.time, is_read}, is_one_enough);
}

inline bool Ordering::search(Lanes& mine, int lane, const Accesses& wanted, bool is_one_enough) {
  Answer& answer = mine.answers[(wanted.agent + wanted.agent / 32) % std::size(mine.answers)];
  const auto suffices = [&](const Accesses& known) {
    const Mask lanes = is_one_enough && known.lanes & wanted.lanes ? 0 : wanted.lanes;
    return known.include({wanted.agent, lanes, wanted.until, wanted.are_reads});
  };
  if (has_lane(answer.to, lane) && suffices(answer.known)) return true;
  const Accesses known = history.before(mine.clocks[lane].known, wanted, is_one_enough);
  if (!suffices(known)) return false;
  answer = {known, 0};
  for (int other = 0; other < kLanes; ++other)
    answer.to |= Mask(mine.clocks[other].known == mine.clocks[lane].known) << other;
  return true;
}

}  // namespace ptx
