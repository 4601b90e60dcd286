#include "races.h"

namespace ptx {

void Races::check(Mark mark, bool earlier_writes, int lane, bool writes) {
  const Stamp& earlier = stamps[mark.stamp];
  const Site &theirs = *earlier.site, &ours = *site_;
  const bool is_same_warp = earlier.agent == mine_->agent && !ours.is_async();
  const bool is_remote = earlier.cluster != mine_->cluster;
  const bool has_atomic = theirs.strength == Site::atomic || ours.strength == Site::atomic;
  if (theirs.strength && ours.strength) {
    if (has_atomic ? !(is_remote && (theirs.is_narrow || ours.is_narrow)) : !is_same_warp) return;
  } else if (has_atomic && !(theirs.strength ? writes : earlier_writes)) {
    return check_sum(mark, earlier_writes, lane, writes);  // a plain read beside atomics, as in an atomicCAS loop
  } else if (theirs.strength && !earlier_writes && is_remote) {
    return;  // a flag is cleared, by a block that may know from a counter that the others have seen it
  }
  // A matrix's load or store brings the lanes into step, though PTX promises no order of memory from it.
  const bool is_in_step =
      is_same_warp && !has_atomic && (theirs.strength || ours.strength || theirs.is_of_matrix || ours.is_of_matrix);
  const Conflict::Kind kind = is_in_step ? Conflict::in_step : Conflict::race;
  if (has_found_[kind] || is_before(mark, earlier_writes, lane)) return;
  for (int other : each(mark.lanes))
    if (const Mark alone = {mark.stamp, lane_bit(other)}; !is_before(alone, earlier_writes, lane))
      return report(kind, alone, earlier_writes, lane, writes);
}

void Races::check_sum(Mark mark, bool earlier_writes, int lane, bool writes) {
  const Stamp& earlier = stamps[mark.stamp];
  const Site *read = writes ? earlier.site : site_, *atomic = writes ? site_ : earlier.site;
  if (!atomic->adds || conflict || looks_.contains(read) || early_reads_.contains(read)) return;
  for (int other : each(mark.lanes)) {
    if (const Mark alone = {mark.stamp, lane_bit(other)}; !is_before(alone, earlier_writes, lane)) {
      conflict = {Conflict::unfinished_sum, alone, {now_, lane_bit(lane)}, earlier_writes, writes};
      return void(early_reads_.insert(read));
    }
  }
}

void Races::report(Conflict::Kind kind, Mark earlier, bool earlier_writes, int lane, bool writes) {
  const Stamp& reader = stamps[writes ? earlier.stamp : now_];
  const int reading = writes ? first_lane(earlier.lanes) : lane;
  if (kind == Conflict::race && reader.site->is_wgmma && reading) {
    kind = Conflict::in_rows_of_a;
    doubtful_.insert(rows_key(*reader.site, ordering_.warp_index(reader), reading));
  }
  if (has_found_[kind] || (conflict && conflict->kind == Conflict::race)) return;
  conflict = {kind, earlier, {now_, lane_bit(lane)}, earlier_writes, writes};
  has_found_[kind] = true;
}

void Races::check_others(const Cell& cell, int lane) {
  if (cell.strong.stamp && !has_seen_strong(cell, lane)) check(cell.strong, true, lane, true);
  for (const Mark& mark : cell.reads)
    if (mark.stamp) check(mark, stamps[mark.stamp].site->is_store, lane, true);
}

// A plain write that follows a strong read also follows the write which that read saw.
bool Races::has_seen_strong(const Cell& cell, int lane) {
  for (const Mark& mark : cell.reads) {
    const Stamp& read = stamps[mark.stamp];
    if (!site_->strength && mark.stamp > cell.strong.stamp && read.site->strength &&
        ordering_.is_before(read, mark.lanes, true, true, *mine_, lane))
      return true;
  }
  return false;
}

void Races::remember(Cell& cell, int lane) {
  const u32 agent = stamps[now_].agent;
  for (Mark& mark : cell.reads)
    if (mark.stamp == now_) return void(mark.lanes |= lane_bit(lane));
  const auto is_spent = [&](const Mark& mark) {
    const Stamp& earlier = stamps[mark.stamp];
    if (!mark.stamp || (earlier.agent == agent && mark.lanes == lane_bit(lane) && !earlier.site->is_store)) return true;
    return earlier.block == mine_->block && earlier.time <= mine_->block_barrier && !earlier.site->is_async();
  };
  auto& [one, other] = cell.reads;
  const bool takes_one =
      is_spent(one) || (!is_spent(other) && stamps[one.stamp].agent == agent && stamps[other.stamp].agent != agent);
  (takes_one ? one : other) = Mark{now_, lane_bit(lane)};
}

// Any strong read acquires. PTX asks for a fence after it too, which NVIDIA's own samples leave out where no L1 can
// hold the old value. read_through_cache finds the other cases.
void Races::acquire(const Cell& cell, int lane) {
  if (!cell.flag.known) return;
  const bool is_near = stamps[cell.strong.stamp].cluster == mine_->cluster;
  ordering_.acquire(*mine_, lane_bit(lane), {is_near ? cell.flag.known : cell.flag.fenced, cell.flag.fenced});
}

void Races::write_strong(Cell& cell, int lane) {
  if (stamps[cell.strong.stamp].cluster != mine_->cluster) cell.flag.known = cell.flag.fenced;
  if (!site_->is_async()) ordering_.publish(*mine_, lane, cell.flag);
  cell.strong = {now_, lane_bit(lane) | (cell.strong.stamp == now_ ? cell.strong.lanes : 0)};
}

void Races::read(Cell& cell, int lane, bool watches) {
  check_plain_write(cell, lane, false);
  if (watches) acquire(cell, lane);
  if (cell.strong.stamp) check(cell.strong, true, lane, false);
  const bool is_first_value = cell.strong.stamp && cell.strong.stamp == cell.write.stamp;
  if (is_first_value && site_->strength && stamps[cell.strong.stamp].cluster != mine_->cluster &&
      !is_before(cell.strong, true, lane))
    report(Conflict::unfenced, cell.strong, true, lane, false);
  remember(cell, lane);
}

// Any fence in the cluster is taken to be in the right place.
void Races::read_through_proxy(const Cell& cell, int lane) {
  const Stamp& write = stamps[cell.write.stamp];
  if (cell.write.lanes && !write.site->is_async() && write.time > mine_->group->proxy_fence)
    report(Conflict::across_proxies, cell.write, true, lane, false);
}

// Whichever block loaded the sector before the write may have shared the reader's SM.
void Races::read_through_cache(const Cell& cell, int lane, u32& cached) {
  if (!ordering_.is_of_this_launch(stamps[cached])) cached = now_;
  const Mark write = cell.write;
  if (write.lanes && cached < write.stamp && mine_->group->cache_dropped <= write.stamp &&
      stamps[write.stamp].cluster != mine_->cluster)
    report(Conflict::stale, write, true, lane, false);
}

void Races::write(Cell& cell, int lane, Value value) {
  if (value == same) {
    if (site_->strength) return write_strong(cell, lane);
    if (cell.write.stamp == now_) return void(cell.write.lanes |= cell.write.lanes ? lane_bit(lane) : 0);
    if (cell.write.lanes && !is_before(cell.write, true, lane)) cell.write.lanes = 0;
    return remember(cell, lane);
  }
  Mask lanes = lane_bit(lane);
  // Two copies to one place are taken to bring the same data, as they do where an index is clamped.
  if (value == unknown && cell.write.stamp == now_) lanes |= cell.write.lanes;
  else if (value == unknown && cell.write.lanes && !stamps[cell.write.stamp].site->is_store)
    lanes = is_before(cell.write, true, lane) ? lanes : 0;
  else check_plain_write(cell, lane, true);
  check_others(cell, lane);
  if (!site_->strength) return void(cell = {{now_, lanes}});
  if (value == first) cell.write = {now_, 0};
  cell.flag = {};
  write_strong(cell, lane);
}

// What it learns from the cell cannot order it, since it might have come first.
void Races::update(Cell& cell, int lane) {
  for (const Mark& mark : cell.reads)
    if (const Stamp& read = stamps[mark.stamp]; read.agent == mine_->agent && has_lane(mark.lanes, lane))
      looks_.insert(read.site);
  check_plain_write(cell, lane, true);
  check_others(cell, lane);
  if (!site_->is_async()) acquire(cell, lane);
  write_strong(cell, lane);
}

}  // namespace ptx
