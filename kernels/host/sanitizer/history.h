// Happens-before, as a graph of events. To synchronise adds an event or two, however many threads there are; the graph
// is searched only for two accesses that conflict, and only as far back as the earlier one.
#pragma once

#include "../core/base.h"

namespace ptx {

// An event's number, which is also the time at which it was made. 0 is none.
using Event = u32;

// The accesses that some lanes of one agent made up to a time.
struct Accesses {
  u32 agent = 0;
  Mask lanes = 0;
  Event until = 0;
  bool are_reads = false;  // and no writes

  bool include(const Accesses& other) const {
    return agent == other.agent && !(other.lanes & ~lanes) && until >= other.until && are_reads <= other.are_reads;
  }
};

class History {
 public:
  Event now() const { return events_.size(); }
  Event after(Event earlier, const Accesses& accesses);
  Event after_both(Event a, Event b);
  Event tick() { return after(0, {}); }  // so that later accesses have a later time

  // Those of the wanted lanes whose accesses come before the event, and the most that is then known of them.
  // With `is_one_enough`, it stops at the first.
  Accesses before(Event event, const Accesses& wanted, bool is_one_enough);

  u64 steps = 0;  // of all searches

 private:
  struct Node {
    Accesses accesses;
    Event parents[2] = {};
    u32 search = 0;        // the last that reached it
    Event next_found = 0;  // of its agent, in that search
  };
  struct Found {
    u32 search = 0;
    Event first = 0;
  };

  void reach(Event event);
  Event& first_found(u32 agent);
  const Accesses& take_newest();

  std::vector<Node> events_{1};
  // A search goes from newer events to older, and is taken up again while the questions are about the same event.
  Event root_ = 0;
  u32 search_ = 0;
  std::vector<Event> frontier_;  // a heap
  std::vector<Found> found_;     // by agent
};

}  // namespace ptx
