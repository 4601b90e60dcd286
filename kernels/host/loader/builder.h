// The loader's state while it turns a module into a program.
#pragma once

#include "syntax.h"

namespace ptx {

// An instruction whose registers and target have no places yet.
struct Step {
  Handler run = nullptr;  // none for a label
  Operands operands = {};
  const void* detail = nullptr;
  Operand guard = {};  // a constant if there is none
  bool is_guard_negated = false;
  int label = -1;  // that it defines, or may jump to
  bool falls_through = true;
  bool is_copy = false;  // of its second operand to its first
  u32 origin = 0;

  bool is_guarded() const { return guard.kind != Operand::constant; }
};

struct Register {
  u8 lane_bytes;
  bool is_temporary = false;
};

class Loader {
 public:
  Loader(Module& module, Program& program) : module(module), program(program) {}

  void load(Name entry, const std::vector<std::string>& symbols);
  const Routine* kernel() const { return functions_[0]->routine; }
  // Of a function, or of a variable in its own space. Its first use gives it one.
  u64 address_of(Declaration& declaration);
  Operand constant(u64 bits, int lane_bytes);

  Module& module;
  Program& program;

 private:
  void initialize(const Declaration& variable, u8* data);
  void link(std::vector<FunctionBuilder>& bodies);

  std::vector<Declaration*> functions_;     // as in Program::functions
  std::unordered_map<u64, u64> constants_;  // their addresses, by the 8 bytes that repeat
  u32 shared_end_ = 0, dynamic_alignment_ = 16;
};

class FunctionBuilder {
 public:
  FunctionBuilder(Loader& loader, Routine& routine);

  // The number of the register that a term names, or -1.
  int register_number(const Term& term, const Scope& scope) const;
  Operand use(u32 number) const { return {number, 0, Operand::unplaced, registers[number].lane_bytes}; }

  Loader& loader;
  Routine& routine;
  const Statement* statement = nullptr;  // that is being decoded
  std::vector<Step> steps;
  std::vector<Register> registers;
  int labels = 0;
  u32 local_bytes = 0;

 private:
  void place(Declaration& declaration, u32 least_alignment);
};

u64 literal_bits(const Term& term, const Type& type);
void decode(FunctionBuilder& builder, const Statement& statement);
void fuse_multiplications(FunctionBuilder& builder);
void order_for_reconvergence(FunctionBuilder& builder);

// How many places a function needs for predicates, and for registers of 4 and of 8 bytes.
struct Places {
  u32 count[3] = {};
};
// Replaces each register's number by that of its place among those of its size.
Places allocate_registers(FunctionBuilder& builder);

void jump(Warp&, const Instruction&, Mask lanes);
decltype(Function::system_call) find_system_call(Name name, Program& program);
void decode_special_register(Decoder& decoder, const Term& term, Operand to);

}  // namespace ptx
