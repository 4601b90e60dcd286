// Hands a grid's clusters to CPU threads. A thread whose clusters wait takes on another, while the device has room.
#include <sched.h>

#include <algorithm>

#include "lock.h"
#include "machine.h"

namespace ptx {
namespace {

constexpr u64 kInstructionsWorthAThread = 20'000;
constexpr u64 kNotStuck = ~0ull;

class Grid {
 public:
  explicit Grid(Launch& launch)
      : launch_(launch), clusters_(lesser(launch.clusters().volume(), launch.most_clusters)) {}

  void run() {
    work(launch_.observer ? 0 : kInstructionsWorthAThread);
    for (pthread_t thread : threads_) pthread_join(thread, nullptr);
    if (launch_.has_failed()) throw fault_;
  }

 private:
  // One CPU thread's part.
  struct Worker {
    u64 instructions_to_recruit;  // left before the launch is long enough to share; 0 if that is not for it to do
    std::vector<std::unique_ptr<Cluster>> resident = {}, spare = {};
    u64 seen = 0;  // the value of `changes_` when its turn began
    bool wants_more = true;
    u64 stuck_at = kNotStuck;  // the value of `changes_` at which none of its clusters could go on
  };

  void work(u64 instructions_to_recruit) {
    Worker worker = {instructions_to_recruit};
    try {
      while (!launch_.has_failed() && ((worker.wants_more && admit(worker)) || !worker.resident.empty()))
        if (run_resident(worker)) give_up_if_all_are_stuck(worker);
    } catch (const Fault& fault) {
      record(fault);
    } catch (const std::bad_alloc&) {
      record({"the host device ran out of memory"});
    }
  }

  void record(const Fault& fault) {
    const Lock lock(mutex_);
    if (!launch_.has_failed()) fault_ = fault;
    __atomic_store_n(&launch_.failed, true, __ATOMIC_RELAXED);
  }

  void recruit() {
    const auto entry = [](void* grid) { return static_cast<Grid*>(grid)->work(0), static_cast<void*>(nullptr); };
    for (pthread_t thread; threads_.size() + 1 < lesser<u64>(launch_.cores, clusters_); threads_.push_back(thread))
      if (pthread_create(&thread, nullptr, entry, this)) break;
  }

  bool has_room() const { return (resident_ + 1) * launch_.cluster.volume() <= launch_.resident_blocks; }

  u64 next_rank() {
    const std::vector<u64>& first = launch_.first_clusters;
    if (++next_ <= first.size()) return first[next_ - 1];
    while (std::find(first.begin(), first.end(), rising_) != first.end()) ++rising_;
    return rising_++;
  }

  bool admit(Worker& worker) {
    u64 rank;
    {
      const Lock lock(mutex_);
      if (next_ == clusters_ || !(worker.resident.empty() || has_room())) return false;
      rank = next_rank(), ++resident_;
    }
    if (worker.spare.empty()) worker.spare.push_back(std::make_unique<Cluster>(launch_));
    worker.resident.push_back(std::move(worker.spare.back()));
    worker.spare.pop_back();
    worker.resident.back()->start(rank);
    return true;
  }

  // Gives each of the worker's clusters a turn. Returns whether all are stuck.
  bool run_resident(Worker& worker) {
    const u64 changes = __atomic_load_n(&changes_, __ATOMIC_SEQ_CST);
    const bool is_news = std::exchange(worker.seen, changes) != changes;
    bool are_stuck = true, are_stalled = true;
    for (size_t index = 0; index < worker.resident.size(); ++index) {
      Cluster& cluster = *worker.resident[index];
      if (is_news) cluster.forget_stalls();
      const u64 before = cluster.instructions, left = worker.instructions_to_recruit;
      const Cluster::State state = cluster.run(left ? before + left : ~0ull);
      worker.instructions_to_recruit -= lesser(left, cluster.instructions - before);
      if (left && !worker.instructions_to_recruit) recruit();
      worker.wants_more = state != Cluster::paused;
      if (state == Cluster::stalled) {
        are_stuck &= cluster.is_stuck();
        continue;
      }
      are_stuck = are_stalled = false;
      const Lock lock(mutex_);
      __atomic_add_fetch(&changes_, 1, __ATOMIC_SEQ_CST);
      stuck_ = 0;
      if (state != Cluster::finished) continue;
      --resident_;
      worker.spare.push_back(std::move(worker.resident[index]));
      worker.resident.erase(worker.resident.begin() + index--);
    }
    if (are_stalled) sched_yield();
    return are_stuck;
  }

  void give_up_if_all_are_stuck(Worker& worker) {
    const Lock lock(mutex_);
    if (worker.seen != changes_) return;
    if (std::exchange(worker.stuck_at, changes_) != changes_) stuck_ += worker.resident.size();
    if (stuck_ < resident_ || (next_ < clusters_ && has_room())) return;
    Fault fault = worker.resident[0]->deadlock();
    if (next_ < clusters_) fault.message += ". The device is full, so later blocks cannot start";
    throw fault;
  }

  Launch& launch_;
  const u64 clusters_;
  std::vector<pthread_t> threads_;
  Mutex mutex_;
  u64 next_ = 0, resident_ = 0, stuck_ = 0;  // clusters
  u64 rising_ = 0;                           // the least rank that may not have started
  u64 changes_ = 0;                          // counts the turns that got anywhere
  Fault fault_;
};

}  // namespace

void run_grid(Launch& launch) { Grid(launch).run(); }

void launch_kernel(const Program& program, const Geometry& geometry, Observer* observer) {
  const Storage workspace("", Space::global, 8);
  Launch launch = {geometry, program, all_regions(), geometry.is_cooperative ? u64(workspace.data) : 0, observer};
  observer ? observer->run(launch) : run_grid(launch);
}

}  // namespace ptx
