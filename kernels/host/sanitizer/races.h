// Which pairs of accesses to one cell must be ordered, and what a cell keeps of them.
#pragma once

#include <optional>

#include "shadow.h"

namespace ptx {

struct Conflict {
  enum Kind { race, in_step, across_proxies, kKinds };  // the last two only warn

  Kind kind;
  Mark earlier, later;
  bool earlier_writes, later_writes;
};

class Races {
 public:
  enum Value { changed, same, unknown };

  explicit Races(Ordering& ordering) : ordering_(ordering) {}

  // The accesses that follow are of a new instruction.
  void begin(Ordering::Lanes& mine, const Site& site) {
    mine_ = &mine, site_ = &site, now_ = stamps.size();
    stamps.push_back(ordering_.stamp(mine, site));
  }
  void read(Cell& cell, int lane, bool watches);  // one that `watches` may be waiting for a flag
  void read_through_proxy(const Cell& cell, int lane);
  void write(Cell& cell, int lane, Value value);
  void update(Cell& cell, int lane);  // atomically
  void use_mbarrier(const Cell& cell, int lane) { check_plain_write(cell, lane, false); }

  std::vector<Stamp> stamps{1};
  std::optional<Conflict> conflict;  // for the caller to take. There is only ever one of each kind.

 private:
  // All the lanes of a write gave one value, so one of them is enough.
  bool is_before(Mark mark, bool writes, int lane) {
    return ordering_.is_before(stamps[mark.stamp], mark.lanes, !writes, writes, *mine_, lane);
  }
  void check(Mark earlier, bool earlier_writes, int lane, bool writes);
  void check_plain_write(const Cell& cell, int lane, bool writes) {
    if (cell.write.lanes && !is_before(cell.write, true, lane)) check(cell.write, true, lane, writes);
  }
  void report(Conflict::Kind kind, Mark earlier, bool earlier_writes, int lane, bool writes);
  void check_others(const Cell& cell, int lane);
  bool has_seen_strong(const Cell& cell, int lane);
  void remember(Cell& cell, int lane);
  void acquire(const Cell& cell, int lane);
  void write_strong(Cell& cell, int lane);

  Ordering& ordering_;
  Ordering::Lanes* mine_ = nullptr;
  const Site* site_ = nullptr;
  u32 now_ = 0;  // in `stamps`
  bool has_found_[Conflict::kKinds] = {};
};

}  // namespace ptx
