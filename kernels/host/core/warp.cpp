// A warp runs the lanes that are furthest behind, so they reconverge; lanes that spin stand aside, so all progress.
#include "machine.h"

namespace ptx {
namespace {

constexpr int kLoopsInSlice = 1 << 12;
constexpr int kRepeatsInStep = 8;  // of a poll, before the lanes that wait to reconverge go on alone
constexpr int kTurnsGiven = 4;     // few, so that a spin is still seen for what it is
constexpr u32 kDeepestCall = 4096;
const Instruction* const kNever = reinterpret_cast<const Instruction*>(~u64(0));

}  // namespace

Warp::Warp(Block& block, int index) : block(block), cluster(block.cluster), launch(cluster.launch), index(index) {
  for (int lane = 0; lane < kLanes; ++lane) {
    const Dim3 thread = launch.block.at(index * kLanes + lane);
    for (int axis = 0; axis < 3; ++axis) thread_indices[axis][lane] = thread[axis];
  }
  stack_bytes_ = launch.program.functions[0].local_bytes;
  stack_.resize(size_t(stack_bytes_) * kLanes);
}

void Warp::start() {
  const Function& kernel = launch.program.functions[0];
  live = low_bits(lesser<int>(launch.block.volume() - index * kLanes, kLanes));
  paths_.assign(1, {kernel.entry, 0, live, {}, nullptr});
  active_ = at_cluster_barrier = to_wait_for_cluster = 0;
  forget_polls();
  turns_to_give_ = kTurnsGiven;
  pending_.clear();
  if (!stack_.empty()) memset(stack_.data(), launch.unwritten, stack_.size());
  enter_depth(0);
  set_all(kStackBase, 0, live);
  set_all(kStackTop, kernel.local_bytes, live);
}

void Warp::enter_depth(u32 depth) {
  const size_t lines = launch.program.frame_bytes / sizeof(Line);
  if (registers_.size() < (depth + 1) * lines) registers_.resize((depth + 1) * lines);
  depth_ = depth, frame_ = registers_[depth * lines].bytes;
}

template <bool is_observed>
[[gnu::always_inline]] inline u64 Warp::run_path() {
  u64 executed = 0;
  do {
    const Instruction& instruction = *next_++;
    Mask lanes = active_;
    if (instruction.guard >= 0) lanes &= *reinterpret_cast<Mask*>(frame_ + instruction.guard) ^ instruction.guard_flip;
    if (is_observed) launch.observer->executing(*this, instruction, active_, lanes);
    if (lanes) instruction.run(*this, instruction, lanes);
    ++executed;
  } while (next_ < stop_);
  return executed;
}

bool Warp::take_turn() {
  has_changed = has_polled_ = false;
  loops_left_ = kLoopsInSlice;
  if (const Mask polling = waiting(Wait::memory) | waiting(Wait::mbarrier)) resume(polling);
  u64 executed = 0;
  while (choose_path()) {
    executed += launch.observer ? run_path<true>() : run_path<false>();
    if (loops_left_ <= 0 && end_slice()) break;
  }
  cluster.instructions += executed;
  return has_changed;
}

// Returns whether the turn is over. A long loop that polls may be a spin that never sees the same thing twice, so
// its lanes stand aside for the rest of the turn.
bool Warp::end_slice() {
  has_changed = true;
  if (!has_polled_) return true;
  cluster.has_spun = true;
  if (choose_path()) suspend(*next_, active_, {Wait::memory});
  loops_left_ = kLoopsInSlice, has_polled_ = false;
  return false;
}

bool Warp::choose_path() {
  if (active_) add_path({next_, depth_, std::exchange(active_, 0), {}, nullptr});
  Path* best = nullptr;
  for (Path& path : paths_)
    if (!path.wait.kind && (!best || path.depth > best->depth || (path.depth == best->depth && path.next < best->next)))
      best = &path;
  if (!best) return false;
  next_ = best->next, active_ = best->lanes, stop_ = kNever;
  if (best->depth != depth_) enter_depth(best->depth);
  *best = paths_.back();
  paths_.pop_back();
  for (const Path& path : paths_)
    if (!path.wait.kind && path.depth == depth_) stop_ = lesser(stop_, path.next);
  return true;
}

void Warp::add_path(Path added) {
  for (Path& path : paths_) {
    const bool waits_alike = path.wait.kind == added.wait.kind && path.wait.subject == added.wait.subject;
    if (path.next == added.next && path.depth == added.depth && waits_alike) return void(path.lanes |= added.lanes);
  }
  paths_.push_back(added);
}

void Warp::leave(Mask lanes) {
  active_ &= ~lanes;
  stop_ = nullptr;
}

void Warp::jump(const Instruction& target, Mask lanes) {
  if (&target < next_ && --loops_left_ <= 0) stop_ = nullptr;
  if (lanes == active_) return void(next_ = &target);
  add_path({&target, depth_, lanes, {}, nullptr});
  leave(lanes);
}

void Warp::call(const Instruction& instruction, const Function& callee, Mask lanes) {
  if (depth_ == kDeepestCall) fail(instruction, first_lane(lanes), text("stack overflow: %u calls deep", depth_));
  alignas(32) u32 bases[kLanes], tops[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    bases[lane] = values<u32>(kStackTop)[lane];
    tops[lane] = bases[lane] + callee.local_bytes;
  }
  enter_depth(depth_ + 1);
  set_all(kReturnTo, next_ - launch.program.code.data(), lanes);
  set_lanes(kStackBase, bases, lanes);
  set_lanes(kStackTop, tops, lanes);
  add_path({callee.entry, depth_, lanes, {}, nullptr});
  enter_depth(depth_ - 1);
  leave(lanes);
}

void Warp::return_to_caller(Mask lanes) {
  for (int lane : each(lanes))
    add_path({&launch.program.code[get(kReturnTo, lane)], depth_ - 1, lane_bit(lane), {}, nullptr});
  leave(lanes);
}

void Warp::exit(const Instruction& instruction, Mask lanes) {
  synchronized(instruction, lanes, Sync::exit);
  leave(lanes);
  live &= ~lanes;
  has_changed = true;
  if (!live) block.live_warps &= ~(1u << index);
  cluster.live_threads -= __builtin_popcount(lanes);
  cluster.arrived_threads -= __builtin_popcount(lanes & at_cluster_barrier);
  if (!paths_.empty()) {
    resume(waiting(Wait::convergence));
    settle_members(*this, instruction);
  }
  settle_barriers(*this, instruction);
}

void Warp::suspend(const Instruction& instruction, Mask lanes, Wait wait) {
  add_path({next_, depth_, lanes, wait, &instruction});
  leave(lanes);
  has_changed |= !wait.is_polling();
}

void Warp::resume(Mask lanes) {
  for (size_t index = paths_.size(); index--;) {
    Path resumed = paths_[index];
    if (!resumed.wait.kind || !(resumed.lanes &= lanes)) continue;
    if (!(paths_[index].lanes &= ~lanes)) paths_[index] = paths_.back(), paths_.pop_back();
    resumed.wait = {};
    add_path(resumed);
  }
  stop_ = nullptr;
}

Mask Warp::waiting(Wait::Kind kind) const {
  Mask lanes = 0;
  for (const Path& path : paths_) lanes |= path.wait.kind == kind ? path.lanes : 0;
  return lanes;
}

Mask Warp::waiting(Wait::Kind kind, u64 subject) const {
  Mask lanes = 0;
  for (const Path& path : paths_) lanes |= path.wait.kind == kind && path.wait.subject == subject ? path.lanes : 0;
  return lanes;
}

bool Warp::gather(const Instruction& instruction, Mask lanes) {
  add_path({&instruction, depth_, lanes, {Wait::convergence, u64(&instruction)}, &instruction});
  leave(lanes);
  has_changed = true;
  for (const Path& path : paths_)
    if (path.lanes == live) return resume(live), false;
  return false;
}

bool Warp::poll(const Instruction& instruction, Mask lanes, u64 saw, Wait wait) {
  has_polled_ = true;
  saw = mix(mix(saw, u64(&instruction)), lanes);
  bool is_repeat = false;
  for (u64 earlier : recent_polls_) is_repeat |= earlier == saw;
  if (!is_repeat) {
    recent_polls_[polls_++ % recent_polls_.size()] = saw;
    has_changed = true, repeats_ = 0;
    return false;
  }
  if (waiting(Wait::none) && ++repeats_ < kRepeatsInStep) return false;
  cluster.has_spun = true;
  suspend(instruction, lanes, wait);
  return true;
}

void Warp::give_way() {
  if (!turns_to_give_) return;
  --turns_to_give_, cluster.gives_way = true;
  loops_left_ = 0, has_polled_ = false, stop_ = nullptr;
}

void Warp::set_lanes(const Operand& operand, const void* all, Mask lanes) {
  if (!operand.lane_bytes) set_predicate(operand, *static_cast<const Mask*>(all), lanes);
  else if (operand.lane_bytes == 4) blend(values<u32>(operand), static_cast<const u32*>(all), lanes);
  else blend(values<u64>(operand), static_cast<const u64*>(all), lanes);
}

void Warp::set_all(const Operand& operand, u64 value, Mask lanes) {
  if (!operand.lane_bytes) return set_predicate(operand, value ? kAllLanes : 0, lanes);
  alignas(32) u64 partial[kLanes];
  u64* const words = lanes == live ? values<u64>(operand) : partial;
  if (operand.lane_bytes == 4) value = u32(value) * 0x1'0000'0001;
  for (int word = 0; word < kLanes / 2; ++word) words[word] = value;
  if (operand.lane_bytes == 8)
    for (int word = kLanes / 2; word < kLanes; ++word) words[word] = value;
  if (lanes != live) set_lanes(operand, partial, lanes);
}

u64 Warp::fingerprint() const {
  u64 hash = 0;
  for (const Path& path : paths_) hash += mix(u64(path.next), path.lanes);
  for (const Line& line : registers_)
    for (u64 word : bit_cast<std::array<u64, 8>>(line)) hash = mix(hash, word);
  return hash;
}

void Warp::fail(const Instruction& instruction, int lane, const std::string& cause, Fault::Kind kind) const {
  throw Fault{text("%s: %s, in block %s, thread %s", launch.program.where(instruction).c_str(), cause.c_str(),
                   describe(block.index).c_str(), describe(thread_index(lane)).c_str()),
              kind};
}

}  // namespace ptx
