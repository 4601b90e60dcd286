// Runs the threads of one block on one CPU thread. A thread runs until it exits or has to wait, and only one that
// waits keeps a stack, so a kernel with no barrier is a plain loop.
#pragma once

#include <string.h>

#include "fiber.h"
#include "runtime.h"

namespace kb::host {

// Called while a block's threads only spin: what they wait for must come from another block.
void wait_for_other_blocks();

class Block {
 public:
  // Threads start in rising or falling order, so that a missing barrier shows whichever way its data flows.
  void run(const Kernel& kernel, const void* const* arguments, int threads, bool falling) {
    kernel_ = &kernel, arguments_ = arguments, threads_ = threads;
    running.unstarted = threads, running.next = falling ? threads - 1 : 0, running.step = falling ? -1 : 1;
    running.exited = exited_;
    memset(exited_, false, threads);
    memset(waits_, 0, threads);
    memset(in_collective_, 0, sizeof in_collective_);
    first_ready_ = ready_count_ = waiting_count_ = barrier_count_ = in_favour_ = stacks_used_ = turns_ = 0;
    switch_stack(&caller_, next_stack());
  }

  [[noreturn]] void abandon() {
    void* unused;
    switch_stack(&unused, caller_);
    __builtin_unreachable();
  }

  Votes barrier(bool vote) {
    in_favour_ += vote;
    at_barrier_[barrier_count_++] = running.thread;
    wait(Wait::kBarrier);
    return votes_;
  }

  void tile_barrier(int first, int count) {
    threads_state_[running.thread].tile = {first, count};
    wait(Wait::kTile);
  }

  static constexpr int kEveryLane = -1;

  unsigned collective(unsigned mask, const void* mine, int bytes, int source_lane, void* result) {
    const int thread = running.thread, warp = thread / kWarpSize, lane = thread % kWarpSize;
    if (!(mask >> lane & 1)) fail("lane %d is not in the mask 0x%08x of its own warp operation", lane, mask);
    Thread& me = threads_state_[thread];
    me.mask = mask, me.mine = mine, me.bytes = bytes, me.source_lane = source_lane, me.result = result;
    in_collective_[warp] |= 1u << lane;
    if ((in_collective_[warp] & mask) != mask || !complete(warp, mask, mask, thread)) wait(Wait::kCollective);
    return me.mask;
  }

  unsigned converged_lanes(const void* place) {
    Thread& me = threads_state_[running.thread];
    me.mine = place;
    wait(Wait::kConvergence);
    return me.mask;
  }

  void yield() { wait(Wait::kTurn); }

 private:
  enum class Wait : char { kNothing, kBarrier, kTile, kCollective, kConvergence, kTurn };

  struct Thread {
    void* stack;
    const void* mine;
    void* result;
    unsigned mask;
    int bytes, source_lane;
    struct {
      int first, count;
    } tile;
  };

  static void start_threads();

  void wait(Wait reason) {
    const int thread = running.thread;
    waits_[thread] = reason;
    ++waiting_count_;
    void* next = next_stack(thread);
    if (next) switch_stack(&threads_state_[thread].stack, next);
  }

  // Where to go on: a thread that is ready, else a new stack for those not yet started, else whoever can be released.
  // Null if that is `self`.
  void* next_stack(int self = -1) {
    if (!ready_count_) {
      if (running.unstarted) {
        void* stack = stacks_[stacks_used_].start(start_threads, stacks_used_);
        if (!stack) fail("there is no memory for its stack");
        ++stacks_used_;
        return stack;
      }
      if (!waiting_count_) return caller_;
      release();
    }
    const int thread = ready_[first_ready_++ % kMostThreads];
    --ready_count_;
    running.thread = thread, threadIdx = running.thread_indices[thread];
    return thread == self ? nullptr : threads_state_[thread].stack;
  }

  // The thread runs before those that are ready already, which keeps a warp's stacks in the CPU's cache.
  void wake(int thread) {
    waits_[thread] = Wait::kNothing;
    --waiting_count_, ++ready_count_;
    ready_[--first_ready_ % kMostThreads] = thread;
  }

  // Every thread has exited or waits, so it is now known who will never arrive.
  void release() {
    if (barrier_count_ == waiting_count_) {
      votes_ = {barrier_count_, in_favour_};
      in_favour_ = 0;
      while (barrier_count_) wake(at_barrier_[--barrier_count_]);
      return;
    }
    for (int thread = 0; thread < threads_; ++thread) {
      const int warp = thread / kWarpSize;
      const Thread& state = threads_state_[thread];
      if (waits_[thread] == Wait::kCollective) {
        const unsigned lanes = state.mask & lanes_where(warp, [&](int other) { return !exited_[other]; });
        if ((in_collective_[warp] & lanes) == lanes) complete(warp, state.mask, lanes, -1);
      } else if (waits_[thread] == Wait::kTile) {
        release_tile(state.tile.first, state.tile.count);
      }
    }
    if (!ready_count_) release_converged();
    if (!ready_count_) release_turns();
    if (!ready_count_) report_deadlock();
  }

  void release_tile(int first, int count) {
    const int end = first + count < threads_ ? first + count : threads_;
    for (int thread = first; thread < end; ++thread) {
      const bool arrived = waits_[thread] == Wait::kTile && threads_state_[thread].tile.count == count;
      if (!arrived && !exited_[thread]) return;
    }
    for (int thread = first; thread < end; ++thread)
      if (!exited_[thread]) wake(thread);
  }

  void release_converged() {
    for (int thread = 0; thread < threads_; ++thread) {
      if (waits_[thread] != Wait::kConvergence) continue;
      const int warp = thread / kWarpSize;
      const unsigned lanes = lanes_where(warp, [&](int other) {
        return waits_[other] == Wait::kConvergence && threads_state_[other].mine == threads_state_[thread].mine;
      });
      for_lanes(warp, lanes, [&](int other) { threads_state_[other].mask = lanes, wake(other); });
    }
  }

  // The lanes of a warp move in step, and warps do not: the first runs ahead, unless it only spins.
  void release_turns() {
    const bool every_warp = ++turns_ % 32 == 0;
    for (int warp = 0; warp * kWarpSize < threads_ && (every_warp || !ready_count_); ++warp) {
      const unsigned lanes = lanes_where(warp, [&](int thread) { return waits_[thread] == Wait::kTurn; });
      for_lanes(warp, lanes, [&](int thread) { wake(thread); });
    }
    if (ready_count_ && turns_ % 1024 == 0) wait_for_other_blocks();
  }

  [[noreturn]] void report_deadlock() {
    int stuck = 0;
    while (waits_[stuck] != Wait::kCollective && waits_[stuck] != Wait::kTile) ++stuck;
    threadIdx = running.thread_indices[stuck];
    if (waits_[stuck] == Wait::kTile) fail("deadlock: a tile's barrier waits for threads that wait elsewhere");
    fail("deadlock: a warp operation with mask 0x%08x waits for lanes that wait %s", threads_state_[stuck].mask,
         barrier_count_ ? "at __syncthreads()" : "with another mask");
  }

  // Moves the data of one warp operation, unless some of `lanes` are in another.
  bool complete(int warp, unsigned mask, unsigned lanes, int self) {
    Thread* const state = threads_state_ + warp * kWarpSize;
    const int bytes = state[__builtin_ctz(lanes)].bytes;
    bool same = true;
    for_lanes(0, lanes, [&](int lane) { same &= state[lane].mask == mask && state[lane].bytes == bytes; });
    if (!same) return false;

    char values[kWarpSize * bytes + 1];
    if (lanes != ~0u) memset(values, 0xff, kWarpSize * bytes);
    for_lanes(0, lanes, [&](int lane) { copy(values + lane * bytes, state[lane].mine, bytes); });
    for_lanes(0, lanes, [&](int lane) {
      Thread& thread = state[lane];
      if (thread.source_lane == kEveryLane) copy(thread.result, values, kWarpSize * bytes);
      else copy(thread.result, values + thread.source_lane * bytes, bytes);
      thread.mask = lanes;
      if (warp * kWarpSize + lane != self) wake(warp * kWarpSize + lane);
    });
    in_collective_[warp] &= ~lanes;
    return true;
  }

  static void copy(void* to, const void* from, int bytes) {
    if (bytes == 4) memcpy(to, from, 4);  // the usual size, without a call
    else if (bytes) memcpy(to, from, bytes);
  }

  template <class Test>
  unsigned lanes_where(int warp, Test test) const {
    unsigned lanes = 0;
    for (int lane = 0; lane < kWarpSize && warp * kWarpSize + lane < threads_; ++lane)
      lanes |= unsigned(test(warp * kWarpSize + lane)) << lane;
    return lanes;
  }

  template <class Action>
  static void for_lanes(int warp, unsigned lanes, Action action) {
    for (; lanes; lanes &= lanes - 1) action(warp * kWarpSize + __builtin_ctz(lanes));
  }

  const Kernel* kernel_;
  const void* const* arguments_;
  void* caller_;
  int threads_, ready_count_, waiting_count_, barrier_count_, in_favour_, stacks_used_;
  unsigned first_ready_, turns_;
  Votes votes_;
  unsigned in_collective_[kMostThreads / kWarpSize];
  bool exited_[kMostThreads];
  Wait waits_[kMostThreads];
  short ready_[kMostThreads], at_barrier_[kMostThreads];
  Thread threads_state_[kMostThreads];
  Stack stacks_[kMostThreads];
};

static __thread Block* block KB_FAST_TLS;

inline void Block::start_threads() {
  block->kernel_->run_threads(block->arguments_);
  void* unused;
  switch_stack(&unused, block->next_stack());
}

}  // namespace kb::host
