// Runs as many of a launch's clusters as its budget allows, and reports races, stray accesses, and reads of memory
// that was never written. Any choice of clusters, stopped at any point, is the start of a run that a GPU might make.
#include <algorithm>

#include "memories.h"
#include "races.h"

namespace ptx {
namespace {

// Mirrored by _Settings in pipeline/device/host/sanitizer.py, which changes the last two between launches.
struct Settings {
  const Tensor* tensors;
  u32 tensor_count;
  u8 unwritten;
  Fetch fetch;
  u64 budget;  // in instructions
  u64 most_clusters;
};

// Work is counted in parts of an instruction, roughly as it takes time.
namespace cost {
constexpr u64 kInstruction = 8, kAccess = 8, kLane = 1, kCell = 4, kNewCell = 10, kEvent = 8, kSearchStep = 8;
constexpr u64 kChunk = 10'000, kWarp = 400, kWgmmaLine = 160;
}  // namespace cost

constexpr size_t kMostUnwrittenSites = 64, kEnoughClusters = 2;

// The last cluster has the ragged ends. Then come the first, their neighbours, the ends of each axis and the middle.
std::vector<u64> telling_clusters(Dim3 size) {
  const u64 count = size.volume(), row = size.x, plane = row * size.y;
  std::vector<u64> ranks;
  for (const u64 rank : {count - 1, u64(0), u64(1), count - 2, row - 1, row, plane - row, plane - 1, plane,
                         count - plane, count - 1 - row, count / 2, count / 2 + 1})
    if (rank < count && std::find(ranks.begin(), ranks.end(), rank) == ranks.end()) ranks.push_back(rank);
  return ranks;
}

class Sanitizer : public Observer {
 public:
  explicit Sanitizer(const Settings& settings)
      : settings_(settings), memories_(settings.tensors, settings.tensor_count, settings.fetch) {}

  void run(Launch& launch) override {
    std::vector<Site>& sites = sites_by_program_[&launch.program];
    if (sites.empty())
      for (const Origin& origin : launch.program.origins) sites.emplace_back(launch.program, origin);
    sites_ = sites.data();
    launch.first_clusters = telling_clusters(launch.clusters());
    launch.resident_blocks += launch.first_clusters.size() * launch.cluster.volume();  // which may wait for the others
    launch.most_clusters = settings_.most_clusters, launch.unwritten = settings_.unwritten;
    ordering_.begin(launch), memories_.begin();
    progress_ = {launch.clusters().volume()};
    first_work_ = work();
    try {
      run_grid(launch);
    } catch (const Fault& fault) {
      (fault.kind == Fault::unnoticed ? fault_ : obstacle_) = fault.message;
    }
  }

  void started(const Cluster& cluster) override {
    ordering_.start(cluster), memories_.start(cluster);
    progress_.running[&cluster] = progress_.started++;
    for (const auto& block : cluster.blocks) work_ += block->warps.size() * cost::kWarp + block->shared_end / 32;
  }

  void finished(const Cluster& cluster) override {
    for (const auto& [memory, read] : progress_.reads_past_the_end)
      if (read.first == &cluster && !memory->takes_atomics) throw read.second;
    for (const auto& block : cluster.blocks) {
      const auto read = progress_.unannounced_reads.find(block.get());
      if (read == progress_.unannounced_reads.end()) continue;
      fault_ = "a race on another block's shared memory. Nothing keeps that block from exiting before\n  " +
               describe_access(read->second, false) + ". Put a cluster barrier after it.";
      throw Fault{};
    }
    progress_.running.erase(&cluster), ++progress_.finished;
  }

  void accessed_by_host(u64 address, u64 bytes, bool writes) override {
    memories_.prepare_for_host(address, bytes, writes, settings_.unwritten);
  }

  void executing(const Warp& warp, const Instruction& in, Mask, Mask lanes) override {
    const Site& site = sites_[in.origin];
    executing_ = lanes, is_stamped_ = has_arrived_ = false;
    work_ += site.cost * cost::kInstruction;
    if (work_ >= next_reckoning_) reckon();
    if (site.drops_cache && lanes) ordering_.lanes_of(warp).group->cache_dropped = races_.stamps.size();
    if (!(site.is_wgmma | site.is_of_matrix) || lanes != warp.live) return;
    if (site.is_wgmma) ordering_.issue_wgmma(ordering_.lanes_of(warp));
    else ordering_.meet(ordering_.lanes_of(warp), lanes, site.meeting);
  }

  void accessed(const Warp& warp, const Instruction& in, Mask lanes, const Pointers& pointers, u64 bytes,
                Access access) override {
    const Site& site = sites_[in.origin];
    if (site.is_parameter) return;
    work_ += site.is_wgmma ? cost::kWgmmaLine : cost::kAccess;
    for (int lane : each(lanes)) {
      work_ += cost::kLane;
      if (warp.is_local(pointers[lane])) visit_local(warp, site, lane, pointers[lane], bytes, access);
      else visit(warp, in, site, lane, pointers[lane], bytes, access);
    }
    if (site.is_of_matrix && is_stamped_) ordering_.meet(ordering_.lanes_of(warp), warp.live, site.meeting);
  }

  void synchronized(const Warp& warp, const Instruction& in, Mask lanes, Sync sync, const void* barrier) override {
    const Site& site = sites_[in.origin];
    // Lanes come to an mbarrier one by one. If they all come to the same, they are taken together.
    if (sync == Sync::arrive && is_stamped_ && !site.is_async() && is_uniform(warp, in[0])) {
      if (std::exchange(has_arrived_, true) && barrier == arrived_at_) return;
      lanes = executing_, arrived_at_ = barrier;
    }
    for (int lane : each(site.is_shuffle ? lanes : 0))
      if (!has_lane(lanes, warp.exchange.source[lane]) && is_news(site))
        note_unwritten(warp, site, lane, text("lane %u, which takes no part in the shuffle", warp.exchange.source[lane]));
    if (sync == Sync::complete && barrier == &warp.cluster)
      for (const auto& block : warp.cluster.blocks) progress_.unannounced_reads.erase(block.get());
    if (sync == Sync::arrive && barrier == &warp.cluster) progress_.unannounced_reads.erase(&warp.block);
    ordering_.synchronize(warp, in, site, lanes, sync, barrier);
  }

  bool spoils(const Warp& warp, const Instruction& in, int lane) override {
    return races_.is_doubtful(sites_[in.origin], warp.index, lane);
  }

  std::string report() const override {
    u64 unbroken = progress_.started;  // how many clusters started before any that has not finished
    for (const auto& [cluster, number] : progress_.running) unbroken = lesser(unbroken, number);
    std::string warnings, unwritten;
    for (const std::string& warning : warnings_) warnings += (warnings.empty() ? "" : ",") + json_string(warning);
    for (const auto& [read, warning] : unfinished_sums_) {
      if (races_.looks_before_atomics(*read)) continue;
      warnings += (warnings.empty() ? "" : ",") + json_string(warning);
      break;
    }
    for (const auto& [site, read] : unwritten_)
      unwritten += (unwritten.empty() ? "" : ",") + json_string(site->where()) + ":" + json_string(read);
    return text(R"({"fault": %s, "doubt": %s, "obstacle": %s, "warnings": [%s], "unwritten": {%s}, "digest": %lu, )"
                R"("spent": %lu, "clusters": %lu, "finished": %lu, "worth_repeating": %lu})",
                json_string(fault_).c_str(), json_string(doubt_).c_str(), json_string(obstacle_).c_str(),
                warnings.c_str(), unwritten.c_str(), unwritten_.empty() && doubt_.empty() ? 0 : memories_.digest(),
                (work() - first_work_) / cost::kInstruction,
                progress_.clusters, progress_.finished, lesser(unbroken, progress_.started_at_news));
  }

 private:
  struct Progress {
    u64 clusters = 0, started = 0, finished = 0;
    u64 started_at_news = 0;  // when a line first read memory that was never written
    std::unordered_map<const Cluster*, u64> running = {};
    std::unordered_map<const Memory*, std::pair<const Cluster*, Fault>> reads_past_the_end = {};  // the first of each
    // By block: a read of another's shared memory, after which it has done nothing that the other could wait for.
    std::unordered_map<const Block*, Mark> unannounced_reads = {};
  };

  u64 work() const {
    return work_ + ordering_.history.now() * cost::kEvent + ordering_.history.steps * cost::kSearchStep;
  }

  // Stops when the budget is spent, or sooner if it is plain that the launch will not fit.
  void reckon() {
    const u64 spent = (work() - first_work_) / cost::kInstruction, budget = settings_.budget;
    const bool has_a_sample = progress_.finished >= kEnoughClusters && spent >= budget / 4;
    if (spent >= budget || (has_a_sample && f64(spent) / progress_.started * progress_.clusters > budget)) throw Fault{};
    next_reckoning_ = work_ + 256 * cost::kInstruction;
  }

  bool is_uniform(const Warp& warp, const Operand& address) const {
    for (int lane : each(executing_))
      if (warp.address(address, lane) != warp.address(address, first_lane(executing_))) return false;
    return true;
  }

  // Local memory has no shadow. A value that is all poison by chance costs no more than the runs that clear it.
  void visit_local(const Warp& warp, const Site& site, int lane, const u8* pointer, u64 bytes, Access access) {
    const u64 word = lesser<u64>(bytes, 4);
    for (u64 at = 0; access == Access::read && at < bytes; at += word)
      if (u64(std::count(pointer + at, pointer + at + word, settings_.unwritten)) == word && is_news(site))
        note_unwritten(warp, site, lane, "local memory");
  }

  void visit(const Warp& warp, const Instruction& in, const Site& site, int lane, u8* pointer, u64 bytes, Access access) {
    Memory& memory = memories_.find(warp, pointer);
    const u64 start = u64(pointer) - memory.start;
    if (memory.tensor >= 0) {
      memory.takes_atomics |= access == Access::atomic;
      if (start + bytes > memory.bytes) check_last_word(warp, in, lane, memory, start, bytes, access);
      work_ += cost::kChunk * memories_.prepare(memory, start, bytes, settings_.unwritten);
    }
    if (!memory.is_watched) return;
    if (memory.is_shared && start < warp.launch.program.dynamic_shared) check_variable(warp, in, lane, start, bytes, access);

    Ordering::Lanes& mine = ordering_.lanes_of(warp);
    if (!std::exchange(is_stamped_, true)) {
      races_.begin(mine, site);
      if (site.releases && access != Access::mbarrier) ordering_.fence(mine, executing_, site);
    }
    if (warp.cluster.blocks.size() > 1) track_remote_reads(warp, site, lane, memory, access);
    if (site.is_mbarrier_init) ordering_.reset_mbarrier(mine, pointer);
    if (access == Access::mbarrier && site.is_async())
      ordering_.promise(mine, site.agent == Site::delivery ? lane_bit(lane) : executing_, races_.stamps.back(), pointer);

    u8 stored[32];
    if (site.is_store) gather_stored(warp, in, lane, bytes, stored);
    const u64 sizes = start | bytes | Shadow::kLargestCell;
    for (u64 offset = start; offset < start + bytes;) {
      Shadow::Page& page = memory.shadow.page_at(offset);
      work_ += cost::kCell + cost::kNewCell * page.refine(sizes & -sizes);
      Cell& cell = page.cells[offset % Shadow::kPageBytes >> page.shift];
      const u64 at = offset - start, size = 1 << page.shift;
      const bool is_unwritten = !cell.is_written() && memory.starts_unwritten(offset);
      Races::Value value = Races::unknown;
      if (site.is_store && is_unwritten) value = Races::first;
      else if (site.is_store) value = memcmp(stored + at, pointer + at, size) ? Races::changed : Races::same;
      if (touch(cell, site, lane, access, value, memory.is_shared) && is_unwritten && is_news(site))
        note_unwritten(warp, site, lane, describe_place(memory, offset, warp.launch.program));
      if (site.is_cached && !memory.is_shared)
        races_.read_through_cache(cell, lane, page.cached[offset % Shadow::kPageBytes / Shadow::kSectorBytes]);
      if (races_.conflict) judge(*std::exchange(races_.conflict, {}), describe_place(memory, offset, warp.launch.program));
      offset += size;
    }
    if (site.is_store) memcpy(pointer, stored, bytes);  // for the next lane to compare with
  }

  void track_remote_reads(const Warp& warp, const Site& site, int lane, const Memory& memory, Access access) {
    const bool is_own = memory.start == u64(warp.block.shared);
    if (memory.is_shared && !is_own && access == Access::read && !site.strength)
      progress_.unannounced_reads[&warp.block] = {u32(races_.stamps.size() - 1), lane_bit(lane)};
    else if (writes(access) && (site.strength || (memory.is_shared && !is_own)))
      progress_.unannounced_reads.erase(&warp.block);
  }

  // Returns whether the access reads.
  bool touch(Cell& cell, const Site& site, int lane, Access access, Races::Value value, bool is_shared) {
    switch (access) {
      case Access::async_read:
        if (is_shared) races_.read_through_proxy(cell, lane);
        [[fallthrough]];
      case Access::read:
      case Access::volatile_read: return races_.read(cell, lane, access == Access::volatile_read), true;
      case Access::mbarrier:
        return site.is_mbarrier_init ? races_.write(cell, lane, value) : races_.use_mbarrier(cell, lane), false;
      default:
        if (site.strength == Site::atomic && !site.is_store) return races_.update(cell, lane), true;
        return races_.write(cell, lane, value), false;
    }
  }

  static void gather_stored(const Warp& warp, const Instruction& in, int lane, u64 bytes, u8* stored) {
    const u32 elements = in.operand_count - 1, size = bytes / elements;
    for (u32 element = 0; element < elements; ++element) {
      const u64 value = warp.get(in[1 + element], lane);
      if (size == 4) memcpy(stored + element * 4, &value, 4);
      else memcpy(stored + element * size, &value, size);
    }
  }

  void check_variable(const Warp& warp, const Instruction& in, int lane, u64 offset, u64 bytes, Access access) {
    if (is_in_one_variable(warp.launch.program, offset, bytes)) return;
    warp.fail(in, lane,
              text("an illegal memory access: a %s of %lu bytes %s", writes(access) ? "write" : "read", bytes,
                   describe_overrun(warp.launch.program, offset).c_str()),
              Fault::unnoticed);
  }

  // No atomic is narrower than a word. So a tensor that takes atomics may have its last word updated, and read, whole.
  void check_last_word(const Warp& warp, const Instruction& in, int lane, const Memory& memory, u64 offset, u64 bytes,
                       Access access) {
    const bool is_pair = warp.launch.program.origins[in.origin].opcode.ends_with("x2");
    const bool is_word = bytes == 4 && offset < memory.bytes && !is_pair;
    const bool is_noted = !writes(access) && progress_.reads_past_the_end.contains(&memory);
    if (is_word && (access == Access::atomic || is_noted)) return;
    try {
      warp.fail(in, lane,
                text("an illegal memory access: a %s of %lu bytes at byte %lu of %s, which has %lu",
                     writes(access) ? "write" : "read", bytes, offset, memory.name.c_str(), memory.bytes),
                Fault::unnoticed);
    } catch (const Fault& fault) {
      if (!is_word || writes(access) || !memory.is_watched) throw;
      progress_.reads_past_the_end[&memory] = {&warp.cluster, fault};  // an atomic may yet excuse it
    }
  }

  bool is_news(const Site& site) const {
    for (const auto& [known, read] : unwritten_)
      if (known->program == site.program && known->source_line == site.source_line) return false;
    return unwritten_.size() < kMostUnwrittenSites;
  }

  void note_unwritten(const Warp& warp, const Site& site, int lane, const std::string& place) {
    unwritten_.emplace_back(&site, text("thread %s of block %s reads %s", describe(warp.thread_index(lane)).c_str(),
                                        describe(warp.block.index).c_str(), place.c_str()));
    progress_.started_at_news = progress_.started;
  }

  std::string describe_access(Mark mark, bool writes) const {
    const Stamp& stamp = races_.stamps[mark.stamp];
    const Site& site = *stamp.site;
    const char* manner = site.agent == Site::wgmmas        ? "a wgmma's"
                         : site.is_async()                 ? "an asynchronous"
                         : site.strength == Site::atomic   ? "an atomic"
                         : site.strength                   ? "a volatile"
                                                           : "a";
    return text("%s %s at %s by %s", manner, writes ? "write" : "read", site.where().c_str(),
                ordering_.describe_thread(stamp, first_lane(mark.lanes)).c_str());
  }

  void judge(const Conflict& conflict, const std::string& place) {
    const std::string earlier = describe_access(conflict.earlier, conflict.earlier_writes);
    const std::string later = describe_access(conflict.later, conflict.later_writes);
    if (conflict.kind == Conflict::in_step) {
      warnings_.push_back("race: on " + place + ", " + earlier + " and " + later +
                          " are right only while the warp's lanes stay in step. Put __syncwarp() between them.");
    } else if (conflict.kind == Conflict::across_proxies) {
      warnings_.push_back("race: on " + place + ", " + later + " may not see " + earlier +
                          ". Put fence.proxy.async between them.");
    } else if (conflict.kind == Conflict::unfenced) {
      warnings_.push_back("race: on " + place + ", " + later + " may not see " + earlier +
                          ". Put __threadfence() between that write and the flag that announces it.");
    } else if (conflict.kind == Conflict::stale) {
      warnings_.push_back("race: on " + place + ", " + later + " may not see " + earlier +
                          ", since the L1 cache may hold an older copy. Put __threadfence() after reading the flag.");
    } else if (conflict.kind == Conflict::unfinished_sum) {
      const Mark read = conflict.later_writes ? conflict.earlier : conflict.later;
      unfinished_sums_.emplace_back(races_.stamps[read.stamp].site,
                                    "race: on " + place + ", nothing orders " + earlier + " and " + later +
                                        ", so the sum may be read unfinished. Put a barrier between them.");
    } else {
      (conflict.kind == Conflict::race ? fault_ : doubt_) =
          "a race on " + place + ". Nothing orders\n  " + earlier + ", and\n  " + later;
      if (conflict.kind == Conflict::race) throw Fault{};
      progress_.started_at_news = progress_.started;
    }
  }

  const Settings& settings_;
  Memories memories_;
  Ordering ordering_;
  Races races_{ordering_};
  std::unordered_map<const Program*, std::vector<Site>> sites_by_program_;
  const Site* sites_ = nullptr;  // by origin

  // Of the instruction in hand.
  Mask executing_ = 0;
  bool is_stamped_ = false, has_arrived_ = false;
  const void* arrived_at_ = nullptr;

  Progress progress_;
  u64 work_ = 0, first_work_ = 0, next_reckoning_ = 0;
  std::string fault_, doubt_, obstacle_;
  std::vector<std::string> warnings_;
  std::vector<std::pair<const Site*, std::string>> unwritten_, unfinished_sums_;
};

const ObserverKind kind{"sanitizer", [](const void* settings) -> Observer* {
                          return new Sanitizer(*static_cast<const Settings*>(settings));
                        }};

}  // namespace
}  // namespace ptx
