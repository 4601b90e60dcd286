// What a running instruction sees: its warp, block, cluster and launch.
#pragma once

#include "observer.h"

namespace ptx {

struct Block;

// Generic addresses of shared and local memory. All others are the CPU's own.
constexpr u64 kSharedWindow = 0x0100'0001'0000'0000, kLocalWindow = 0x0100'0002'0000'0000;
constexpr int kRankShift = 24;  // a shared address has its block's rank in the cluster above these bits, as on a GPU
constexpr u8 kPoison = 0xff;    // fills memory that was never written: a NaN in every floating-point type

inline Space space_of(u64 generic) {
  const u64 window = generic & ~low_bits(32);
  return window == kSharedWindow ? Space::shared : window == kLocalWindow ? Space::local : Space::global;
}

// Memory that a kernel may address: an allocation or a variable.
struct Region {
  u64 start, bytes;
  Space space;
};
void add_region(Region region);
void remove_region(u64 start);
std::vector<Region> all_regions();  // by address

// Mirrored by _Geometry in pipeline/device/host/interpreter.py.
struct Geometry {
  Dim3 grid, block, cluster;
  u32 has_clusters, is_cooperative, overlaps, shared_bytes;
  u32 sm_count, resident_blocks, cores;

  Dim3 clusters() const { return {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z}; }
};

struct Launch : Geometry {
  const Program& program;
  std::vector<Region> regions;
  u64 grid_workspace;  // where cooperative groups keep the grid's barrier, or 0
  Observer* observer = nullptr;
  std::vector<u64> first_clusters = {};  // by rank. The others follow in rising order,
  u64 most_clusters = ~0ull;             // until this many have started.
  u8 unwritten = kPoison;                // what shared, local and heap memory start as
  bool failed = false;

  bool has_failed() const { return __atomic_load_n(&failed, __ATOMIC_RELAXED); }
  const Region* region_at(u64 address) const;
};

// Throws the first Fault.
void launch_kernel(const Program& program, const Geometry& geometry, Observer* observer);
void run_grid(Launch& launch);

// Why some lanes are not running.
struct Wait {
  enum Kind : u8 {
    none,
    convergence,
    members,
    barrier,
    cluster_barrier,
    warpgroup,
    memory,
    mbarrier
  };  // the last two poll

  Kind kind = none;
  u64 subject = 0;  // the mask of members, the barrier's number, or the address

  bool is_polling() const { return kind >= memory; }
};

// A family's unfinished work in one warp, such as groups of copies.
struct Pending {
  virtual ~Pending() = default;
  // Nothing else can progress: completes the oldest piece. Returns whether there was one.
  virtual bool force(Warp& warp) = 0;
  // Every thread of the cluster has exited.
  virtual void finish(Warp& warp) {
    while (force(warp)) {}
  }
};

struct Tally {
  u32 in_favour = 0, against = 0;
};

class Warp {
 public:
  Warp(Block& block, int index);

  // Registers. T has the size of the operand's lanes.
  template <class T>
  T* values(const Operand& operand) const {
    return reinterpret_cast<T*>((operand.kind == Operand::constant ? 0 : u64(frame_)) + operand.where);
  }
  Mask predicate(const Operand& operand) const { return *values<Mask>(operand); }
  void set_predicate(const Operand& operand, Mask value, Mask lanes) {
    *values<Mask>(operand) ^= (predicate(operand) ^ value) & lanes;
  }
  u64 get(const Operand& operand, int lane) const {
    if (operand.lane_bytes == 8) return values<u64>(operand)[lane];
    return operand.lane_bytes ? values<u32>(operand)[lane] : has_lane(predicate(operand), lane);
  }
  void set(const Operand& operand, int lane, u64 value) {
    if (operand.lane_bytes == 8) values<u64>(operand)[lane] = value;
    else if (operand.lane_bytes) values<u32>(operand)[lane] = value;
    else set_predicate(operand, value ? kAllLanes : 0, lane_bit(lane));
  }
  void set_lanes(const Operand& operand, const void* all_32_values, Mask lanes);
  void set_all(const Operand& operand, u64 value, Mask lanes);
  template <class Visit>
  void for_each_word_register(Visit visit) {  // of the running function and its callers
    const Program& program = launch.program;
    for (u8* frame = registers_[0].bytes; frame <= frame_; frame += program.frame_bytes)
      for (u32 at = program.first_word; at < program.end_of_words; at += 4 * kLanes)
        visit(reinterpret_cast<u32*>(frame + at));
  }

  // Memory. Every access goes through one of the two `locate`s, which fault on a bad or misaligned address.
  u64 address(const Operand& operand, int lane) const {
    const u64 sum = get(operand, lane) + operand.offset;
    return operand.lane_bytes == 8 ? sum : u32(sum);
  }
  // `bytes` is a power of two up to 32, and also the alignment. The other lanes get harmless pointers.
  void locate(const Instruction&, Mask lanes, const Operand& address, u32 bytes, Access, Pointers& pointers);
  u8* locate(const Instruction&, int lane, Space, u64 address, u64 bytes, u32 alignment, Access);
  u8* local_memory(int lane) { return stack_.data() + size_t(lane) * stack_bytes_; }
  bool is_local(const u8* pointer) const { return size_t(pointer - stack_.data()) < stack_.size(); }
  void grow_stack(const Instruction&, int lane, u64 bytes);

  // Every synchronisation is announced here.
  void synchronized(const Instruction& instruction, Mask lanes, Sync sync, const void* barrier = nullptr) const {
    if (launch.observer) launch.observer->synchronized(*this, instruction, lanes, sync, barrier);
  }

  // Control. All take some of the lanes that are executing the instruction.
  // For .aligned instructions: if it is false, return at once; the handler runs again when the whole warp is there.
  bool converge(const Instruction& instruction, Mask lanes) { return lanes == live || gather(instruction, lanes); }
  void jump(const Instruction& target, Mask lanes);
  void call(const Instruction&, const Function& callee, Mask lanes);
  void return_to_caller(Mask lanes);
  void exit(const Instruction&, Mask lanes);
  // The lanes go on to the next instruction once they are resumed.
  void suspend(const Instruction&, Mask lanes, Wait wait);
  void resume(Mask lanes);
  Mask waiting(Wait::Kind kind) const;
  Mask waiting(Wait::Kind kind, u64 subject) const;
  // The lanes have read what another thread may change. If they `saw` the same last time, others get to run.
  bool poll(const Instruction&, Mask lanes, u64 saw, Wait wait);
  // Ends the turn of the warp and its cluster, the first few times.
  void give_way();
  void forget_polls() { recent_polls_ = {}, repeats_ = 0, has_changed = true; }

  template <class T>
  T& pending() {
    static const char key = 0;
    for (auto& [owner, work] : pending_)
      if (owner == &key) return static_cast<T&>(*work);
    return static_cast<T&>(*pending_.emplace_back(&key, std::make_unique<T>()).second);
  }

  // Adds the source line, block and thread.
  [[noreturn]] void fail(const Instruction&, int lane, const std::string& cause, Fault::Kind = Fault::other) const;
  Dim3 thread_index(int lane) const { return launch.block.at(index * kLanes + lane); }

  Block& block;
  Cluster& cluster;
  const Launch& launch;
  const int index;   // in the block
  Mask live = 0;     // the lanes that have not exited
  bool has_changed;  // whether this turn did anything that another thread could see
  alignas(32) u32 thread_indices[3][kLanes];

  // What each lane brought to the warp operation or barrier that it is in, and what it takes away.
  struct Exchange {
    alignas(32) u64 value[kLanes];
    u32 source[kLanes], result[kLanes];
    Mask members[kLanes];
    void (*combine[kLanes])(Exchange&, Mask lanes, Mask live);
    Mask votes, flags;
    u32 absent;  // what a shuffle gives for a lane that takes no part
  } exchange;
  Tally tally;                                   // of the last barrier
  Mask at_cluster_barrier, to_wait_for_cluster;  // arrived in this phase; arrived, and not waited since

 private:
  friend class Cluster;

  // Lanes that are at one place.
  struct Path {
    const Instruction* next;
    u32 depth;
    Mask lanes;
    Wait wait;
    const Instruction* since;
  };
  struct alignas(64) Line {
    u8 bytes[64];
  };

  void start();
  bool take_turn();  // returns whether it got anywhere
  template <bool is_observed>
  u64 run_path();  // returns how many instructions
  bool choose_path();
  void add_path(Path path);
  void leave(Mask lanes);
  bool gather(const Instruction&, Mask lanes);
  bool end_slice();
  void enter_depth(u32 depth);
  u64 fingerprint() const;
  u8* resolve(const Instruction&, int lane, Space, u64 address, u64 bytes, u32 alignment, Access);
  const Region* region_at(const Instruction&, u64 address);
  void note(const Instruction&, Mask lanes, const Pointers&, u64 bytes, Access);
  template <class Address>
  bool locate_together(const Instruction&, Mask lanes, const Operand& address, u32 bytes, Access, Pointers&);

  // The running path. It goes on until it reaches `stop_`, where other lanes are.
  u8* frame_;
  const Instruction *next_, *stop_;
  Mask active_;
  u32 depth_;

  std::vector<Path> paths_;  // the others
  std::vector<Line> registers_;
  Line scratch_ = {};
  std::vector<u8> stack_;
  u32 stack_bytes_ = 0;  // of each lane
  int loops_left_, repeats_, turns_to_give_;
  bool has_polled_;
  std::array<u64, 8> recent_polls_;
  u32 polls_ = 0;
  std::vector<std::pair<const void*, std::unique_ptr<Pending>>> pending_;
};

struct Barrier {
  u32 waiting_warps = 0;                          // a bit for each
  u32 arrived_threads = 0, expected_threads = 0;  // 0 expects all that have not exited
  Tally tally;
};

struct Block {
  Block(Cluster& cluster, u32 rank);

  u32 shared_base() const { return rank << kRankShift; }

  Cluster& cluster;
  const u32 rank;  // in the cluster
  Dim3 index;
  std::vector<Warp> warps;
  u32 live_warps;  // a bit for each
  Barrier barriers[16];
  std::vector<u8> shared_storage;
  u8* shared;  // at shared address 0, aligned to 1024 bytes
  u32 shared_end;
};

// The blocks that run together, on one CPU thread. Without clusters, it is one block.
class Cluster {
 public:
  enum State { finished, paused, busy, stalled };  // when it is busy or stalled, it may be waiting for another

  explicit Cluster(const Launch& launch);
  void start(u64 rank);
  State run(u64 until_instructions);
  // Counts a stall in which nothing changed anywhere. Returns whether it is sure never to end by itself.
  bool is_stuck();
  void forget_stalls() { stalls_ = 0; }
  Fault deadlock() const;

  // Runs `land` as late as can be: when a thread waits on this mbarrier and nothing else can progress.
  template <class Land>
  void defer(const void* mbarrier, Land land) {
    struct Closure : Deferred {
      explicit Closure(Land land) : land(std::move(land)) {}
      void run() override { land(); }
      Land land;
    };
    deferred_.emplace_back(mbarrier, std::make_unique<Closure>(std::move(land)));
  }
  void await(const void* mbarrier) { awaited_.push_back(mbarrier); }

  const Launch& launch;
  Dim3 index;
  std::vector<std::unique_ptr<Block>> blocks;
  u32 live_threads, arrived_threads;      // of the cluster's barrier
  u64 instructions = 0;                   // executed by whole warps
  bool has_spun, has_slept, gives_way;    // in this round
  const Region* recent_regions[64] = {};  // by instruction

 private:
  struct Deferred {
    virtual ~Deferred() = default;
    virtual void run() = 0;
  };

  bool run_round();
  bool land_awaited();
  void land(size_t index);
  bool force();
  void finish();
  std::string describe(const Warp& warp, const Warp::Path& path) const;

  std::vector<Warp*> order_;
  std::vector<std::pair<const void*, std::unique_ptr<Deferred>>> deferred_;
  std::vector<const void*> awaited_;
  u64 stalls_, fingerprint_;
  bool has_cycled_;
};

// An exit may complete what the other threads are waiting for.
void settle_members(Warp&, const Instruction&);
void settle_barriers(Warp&, const Instruction&);
std::string describe_mbarrier(const u8* state);

}  // namespace ptx
