// Hands a grid's clusters to CPU threads. A thread whose clusters wait takes on another, while the device has room.
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "machine.h"

namespace ptx {
namespace {

constexpr u64 kNanosecondsWorthAThread = 200'000;
constexpr u64 kNotStuck = ~0ull;

class Lock {
 public:
  explicit Lock(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
  ~Lock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t& mutex_;
};

class Grid {
 public:
  explicit Grid(Launch& launch) : launch_(launch), clusters_(launch.clusters().volume()) {}

  void run() {
    work(true);
    for (pthread_t thread : threads_) pthread_join(thread, nullptr);
    if (launch_.has_failed()) throw fault_;
  }

 private:
  // One CPU thread's part.
  struct Worker {
    std::vector<std::unique_ptr<Cluster>> resident, spare;
    u64 stuck_at = kNotStuck;  // the value of `changes_` at which none of its clusters could go on
  };

  void work(bool may_recruit) {
    Worker worker;
    try {
      const u64 start = nanoseconds();
      for (u64 seen = 0; !launch_.has_failed() && (admit(worker) || !worker.resident.empty());) {
        const bool is_stuck = run_resident(worker, seen);
        if (is_stuck) give_up_if_all_are_stuck(worker, seen);
        if (may_recruit && nanoseconds() - start > kNanosecondsWorthAThread) recruit(), may_recruit = false;
      }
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
    const auto entry = [](void* grid) { return static_cast<Grid*>(grid)->work(false), static_cast<void*>(nullptr); };
    for (pthread_t thread; threads_.size() + 1 < lesser<u64>(launch_.cores, clusters_); threads_.push_back(thread))
      if (pthread_create(&thread, nullptr, entry, this)) break;
  }

  bool has_room() const {
    return next_ < clusters_ && (!resident_ || (resident_ + 1) * launch_.cluster.volume() <= launch_.resident_blocks);
  }

  bool admit(Worker& worker) {
    u64 rank;
    {
      const Lock lock(mutex_);
      if (!has_room()) return false;
      rank = next_++, ++resident_;
    }
    if (worker.spare.empty()) worker.spare.push_back(std::make_unique<Cluster>(launch_));
    worker.resident.push_back(std::move(worker.spare.back()));
    worker.spare.pop_back();
    worker.resident.back()->start(rank);
    return true;
  }

  // Gives each of the worker's clusters a turn. Returns whether all are stuck.
  bool run_resident(Worker& worker, u64& seen) {
    const u64 changes = __atomic_load_n(&changes_, __ATOMIC_SEQ_CST);
    const bool is_news = std::exchange(seen, changes) != changes;
    bool are_stuck = true, are_stalled = true;
    for (size_t index = 0; index < worker.resident.size(); ++index) {
      Cluster& cluster = *worker.resident[index];
      if (is_news) cluster.forget_stalls();
      const Cluster::State state = cluster.run();
      if (state == Cluster::stalled) {
        are_stuck &= cluster.is_stuck();
        continue;
      }
      are_stuck = are_stalled = false;
      const Lock lock(mutex_);
      __atomic_add_fetch(&changes_, 1, __ATOMIC_SEQ_CST);
      stuck_ = 0;
      if (state == Cluster::busy) continue;
      --resident_;
      worker.spare.push_back(std::move(worker.resident[index]));
      worker.resident.erase(worker.resident.begin() + index--);
    }
    if (are_stalled) sched_yield();
    return are_stuck;
  }

  void give_up_if_all_are_stuck(Worker& worker, u64 seen) {
    const Lock lock(mutex_);
    if (seen != changes_) return;
    if (std::exchange(worker.stuck_at, seen) != seen) stuck_ += worker.resident.size();
    if (stuck_ < resident_ || has_room()) return;
    Fault fault = worker.resident[0]->deadlock();
    if (next_ < clusters_) fault.message += ". The device is full, so later blocks cannot start";
    throw fault;
  }

  Launch& launch_;
  const u64 clusters_;
  std::vector<pthread_t> threads_;
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  u64 next_ = 0, resident_ = 0, stuck_ = 0;  // clusters
  u64 changes_ = 0;                          // counts the turns that got anywhere
  Fault fault_;
};

}  // namespace

u64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

void run_grid(const Program& program, const Geometry& geometry) {
  const Storage workspace("", Space::global, 8);
  Launch launch = {geometry, program, all_regions(), geometry.is_cooperative ? u64(workspace.data) : 0};
  Grid(launch).run();
}

}  // namespace ptx
