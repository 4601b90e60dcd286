// Which pairs of accesses to one cell must be ordered, and what a cell keeps of them.
#pragma once

#include <optional>
#include <unordered_set>

#include "shadow.h"

namespace ptx {

struct Conflict {
  enum Kind {
    race,
    in_step,         // of volatile accesses in one warp
    across_proxies,  // an asynchronous read, with no proxy fence after the write
    unfinished_sum,  // a plain read of what atomics add to; it is no fault if the read is a look before an atomic
    unfenced,        // volatile accesses of two blocks, to memory that has no first value and so is no flag
    stale,           // a read of another block's write, which a copy in the L1 from before it may serve
    in_rows_of_a,    // a wgmma always reads 64 rows, even for a shorter tile; it is a race if their sums are used
    kKinds
  };

  Kind kind;
  Mark earlier, later;
  bool earlier_writes, later_writes;
};

class Races {
 public:
  enum Value { first, changed, same, unknown };  // `first` is for memory that was never written

  explicit Races(Ordering& ordering) : ordering_(ordering) {}

  // The accesses that follow are of a new instruction.
  void begin(Ordering::Lanes& mine, const Site& site) {
    mine_ = &mine, site_ = &site, now_ = stamps.size();
    stamps.push_back(ordering_.stamp(mine, site));
  }
  void read(Cell& cell, int lane, bool watches);  // one that `watches` may be waiting for a flag
  void read_through_proxy(const Cell& cell, int lane);
  void read_through_cache(const Cell& cell, int lane, u32& cached);
  void write(Cell& cell, int lane, Value value);
  void update(Cell& cell, int lane);  // atomically
  void use_mbarrier(const Cell& cell, int lane) { check_plain_write(cell, lane, false); }

  bool is_doubtful(const Site& site, int warp, int lane) const {
    return !doubtful_.empty() && doubtful_.contains(rows_key(site, warp, lane));
  }

  bool looks_before_atomics(const Site& site) const { return looks_.contains(&site); }

  std::vector<Stamp> stamps{1};
  std::optional<Conflict> conflict;  // for the caller to take. There is one of each kind, or of each unfinished sum's read.

 private:
  static u64 rows_key(const Site& site, int warp, int lane) { return u64(&site) << 8 | warp << 2 | lane; }
  // All the lanes of a write gave one value, so one of them is enough.
  bool is_before(Mark mark, bool writes, int lane) {
    return ordering_.is_before(stamps[mark.stamp], mark.lanes, !writes, writes, *mine_, lane);
  }
  void check(Mark earlier, bool earlier_writes, int lane, bool writes);
  void check_plain_write(const Cell& cell, int lane, bool writes) {
    if (cell.write.lanes && !is_before(cell.write, true, lane)) check(cell.write, true, lane, writes);
  }
  void report(Conflict::Kind kind, Mark earlier, bool earlier_writes, int lane, bool writes);
  void check_sum(Mark earlier, bool earlier_writes, int lane, bool writes);
  void check_others(const Cell& cell, int lane);
  bool has_seen_strong(const Cell& cell, int lane);
  void remember(Cell& cell, int lane);
  void acquire(const Cell& cell, int lane);
  void write_strong(Cell& cell, int lane);

  Ordering& ordering_;
  Ordering::Lanes* mine_ = nullptr;
  const Site* site_ = nullptr;
  u32 now_ = 0;  // in `stamps`
  std::unordered_set<u64> doubtful_;  // rows of A that were in a race
  std::unordered_set<const Site*> looks_, early_reads_;  // plain reads: before an atomic; of an unfinished sum
  bool has_found_[Conflict::kKinds] = {};
};

}  // namespace ptx
