// ptxas joins a thread's neighbouring accesses to shared memory into one of 8 or 16 bytes, which changes their
// conflicts: four floats in a row have none as one load, and many as four.
#pragma once

#include "../core/program.h"

namespace ptx {

class Neighbours {
 public:
  explicit Neighbours(const Program& program) : program_(program), is_target_(program.code.size() + 1) {
    for (const Instruction& in : program.code)
      if (in.target) is_target_[in.target - program.code.data()] = true;
  }

  // A bit for each of the 32 bytes around the instruction's address, which is bit 16, that it or a neighbour touches.
  u32 bytes_around(const Instruction& in, u32 bytes) const {
    u64 touched = low_bits(bytes) << 16;
    const int home = &in - program_.code.data();
    if (!opcode(in).starts_with("ld.shared") && !opcode(in).starts_with("st.shared")) return touched;
    for (int step : {-1, 1}) {
      for (int at = home + step; at >= 0 && at < int(program_.code.size()) && abs(at - home) < kReach; at += step) {
        const Instruction& other = program_.code[at];
        if (is_target_[at + (step < 0)] || keeps_apart(in, other)) break;
        if (opcode(other) != opcode(in) || other.guard != in.guard || other.guard_flip != in.guard_flip) continue;
        const int distance = distance_between(in[0], other[0]);
        if (abs(distance) < 16) touched |= low_bits(bytes) << (16 + distance);
      }
    }
    return touched;
  }

 private:
  static constexpr int kReach = 2048;  // instructions

  Name opcode(const Instruction& in) const { return program_.origins[in.origin].opcode; }

  static int distance_between(const Operand& from, const Operand& to) {
    if (!from.lane_bytes || from.kind != to.kind || from.lane_bytes != to.lane_bytes) return 16;
    if (from.kind != Operand::constant) return from.where == to.where ? to.offset - from.offset : 16;
    return *reinterpret_cast<const s32*>(to.where) + to.offset - *reinterpret_cast<const s32*>(from.where) - from.offset;
  }

  // No access moves past a jump, a barrier, an access the other way, or a change to its address.
  bool keeps_apart(const Instruction& in, const Instruction& other) const {
    const Name opposite = opcode(in).starts_with("ld") ? "st.shared" : "ld.shared";
    for (Name prefix : {opposite, Name("bar"), Name("mbarrier"), Name("fence"), Name("membar"), Name("call"), Name("ret")})
      if (opcode(other).starts_with(prefix)) return true;
    for (u32 index = 0; index < other.operand_count; ++index)
      if (other[index].is_written && other[index].where == in[0].where) return true;
    return other.target;
  }

  const Program& program_;
  std::vector<bool> is_target_;
};

}  // namespace ptx
