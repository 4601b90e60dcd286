// Each thread's copies in flight, in the groups that it commits and waits for.
#pragma once

#include "../core/machine.h"

namespace ptx {

// A Copy has land().
template <class Copy>
class CommitGroups : public Pending {
 public:
  class Queue {
   public:
    void start(Copy copy) { copies_.push_back({std::move(copy), groups_}); }
    void commit() { ++groups_; }
    u64 started() const { return dropped_ + copies_.size(); }

    // How many of the copies started so far are in all but the newest groups.
    u64 before_newest(u64 groups) const {
      size_t end = next_;
      while (end < copies_.size() && copies_[end].group + groups < groups_) ++end;
      return dropped_ + end;
    }

    template <class Visit>
    void visit(u64 count, Visit visit) {
      for (size_t at = next_; dropped_ + at < count; ++at) visit(copies_[at].copy);
    }

    // Returns whether any was still in flight.
    bool land(u64 count) {
      if (count <= dropped_ + next_) return false;
      visit(count, [](Copy& copy) { copy.land(); });
      next_ = count - dropped_;
      if (2 * next_ >= copies_.size()) {
        copies_.erase(copies_.begin(), copies_.begin() + next_);
        dropped_ += std::exchange(next_, 0);
      }
      return true;
    }

   private:
    struct Entry {
      Copy copy;
      u64 group;
    };

    std::vector<Entry> copies_;
    size_t next_ = 0;  // the oldest in flight
    u64 dropped_ = 0, groups_ = 0;
  };

  static Queue& of(Warp& warp, int lane) { return warp.pending<CommitGroups>().queues[lane]; }

  static void commit(Warp& warp, const Instruction& in, Mask lanes) {
    Queue* const queues = &of(warp, 0);
    for (int lane : each(lanes)) queues[lane].commit();
    warp.synchronized(in, lanes, Sync::commit);
  }

  // The instruction's detail is how many groups may stay in flight.
  static void wait(Warp& warp, const Instruction& in, Mask lanes) {
    Queue* const queues = &of(warp, 0);
    for (int lane : each(lanes)) warp.has_changed |= queues[lane].land(queues[lane].before_newest(in.detail<u64>()));
    warp.synchronized(in, lanes, Sync::wait);
  }

  bool force(Warp&) override {
    bool has_landed = false;
    for (Queue& queue : queues) has_landed |= queue.land(queue.started());
    return has_landed;
  }

  Queue queues[kLanes];
};

}  // namespace ptx
