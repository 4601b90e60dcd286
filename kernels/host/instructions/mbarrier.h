// An mbarrier, as its 8 bytes of shared memory hold it.
#pragma once

#include "../core/machine.h"

namespace ptx {

// Small, so that a deferred operation can keep a copy. Its faults name the instruction and lane that it was made for.
class Mbarrier {
 public:
  Mbarrier(Warp& warp, const Instruction& instruction, int lane, Space space, u64 address);

  const void* key() const { return state_; }  // for Cluster::defer
  void initialize(u32 count);
  void invalidate();
  u64 arrive(u32 count = 1, bool drop = false);  // returns the state before
  void add_pending(u32 count);                   // one more arrival is needed in this phase
  void expect_bytes(s64 bytes);
  void complete_bytes(s64 bytes);
  u32 parity() const;  // of the phase in progress

  struct State {
    u64 parity : 1, pending : 20, expected : 20;
    s64 bytes : 21;
    u64 mark : 2;  // tells an mbarrier from zeros and from poison
  };

 private:
  [[noreturn]] void fail(const std::string& cause) const;
  State& state() const;
  void complete_phase_if_due();

  Warp* warp_;
  const Instruction* instruction_;
  int lane_;
  State* state_;
};

}  // namespace ptx
