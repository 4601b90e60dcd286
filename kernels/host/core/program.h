// A kernel and the functions that it reaches, decoded and ready to run.
#pragma once

#include <memory>

#include "base.h"

namespace ptx {

class Warp;
struct Instruction;

// Executes one instruction for the given lanes, of which there is at least one.
using Handler = void (*)(Warp&, const Instruction&, Mask lanes);

// A register or a constant: 32 lanes of 4 or 8 bytes, or one Mask. A narrower value has junk above its bits.
struct Operand {
  enum Kind : u8 { unplaced, placed, constant };

  u64 where = 0;   // the register's number, then its offset in the frame; or the constant's address
  s32 offset = 0;  // of an address
  Kind kind = constant;
  u8 lane_bytes = 0;             // 0 for a predicate
  Space space = Space::generic;  // of an address
  bool is_written = false;
};

// What the first registers of every frame hold.
constexpr Operand kReturnTo{0, 0, Operand::placed, 4};
constexpr Operand kStackBase{128, 0, Operand::placed, 4};  // local addresses: the function's variables start here,
constexpr Operand kStackTop{256, 0, Operand::placed, 4};   // and its callee's here
constexpr Operand kCarry{384, 0, Operand::placed, 0};
constexpr u32 kFixedRegisterBytes = 388;

// These are kept in an order in which a warp reconverges if its lanes that are furthest behind go first.
struct Instruction {
  Handler run;
  const Operand* operands;
  const void* details;
  const Instruction* target;  // of a jump
  s32 guard;                  // the predicate's offset in the frame, or -1
  Mask guard_flip;
  u32 operand_count;
  u32 origin;  // in Program::origins. One statement of PTX may become several instructions.

  const Operand& operator[](int index) const { return operands[index]; }

  template <class T>
  const T& detail() const {
    return *static_cast<const T*>(details);
  }
};

struct SourceLine {
  u32 file, line;
  int inlined_at;  // another SourceLine, or -1
};

struct Origin {
  std::string opcode;
  int source_line;  // or -1
};

struct Function {
  std::string name;
  const Instruction* entry = nullptr;
  u32 local_bytes = 0;
  // A function of the system, such as vprintf. It gets the lane's result and parameters, each in a slot of its own.
  void (*system_call)(Warp&, const Instruction&, int lane, u8* slots) = nullptr;
};

constexpr u32 kCallSlot = 16;          // the least alignment of each result and parameter in a callee's frame
constexpr u64 kFirstFunction = 0x100;  // a function's address is this plus its index

// A variable that the program keeps in global, constant or parameter memory.
struct Storage {
  Storage(Name name, Space space, u64 bytes);
  Storage(const Storage&) = delete;
  ~Storage();

  std::string name;
  u64 bytes;
  u8* data;
};

struct Dim3 {
  u32 x, y, z;

  u64 volume() const { return u64(x) * y * z; }
  u32 operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  Dim3 at(u64 rank) const { return {u32(rank % x), u32(rank / x % y), u32(rank / x / y)}; }
};

inline std::string describe(Dim3 index) { return text("(%u, %u, %u)", index.x, index.y, index.z); }

// The system keeps the start of a block's shared memory.
constexpr u32 reserved_shared(int architecture) { return architecture >= 80 ? 1024 : 0; }

struct Program {
  // A message names the lines that called into `library_folders`, and none inside them.
  // `symbols` are variables that get memory even if the kernel does not use them.
  // `spaces_shared` leaves gaps between shared variables, so that an overrun lands in no other.
  Program(Name ptx, Name entry, const std::vector<std::string>& library_folders,
          const std::vector<std::string>& symbols, bool spaces_shared);

  // As "ring.cuh:12 (from gemm.cu:40)".
  std::string describe(int source_line) const;
  std::string where(const Instruction& instruction) const { return describe(origins[instruction.origin].source_line); }

  Storage* variable(Name name) const;

  std::vector<Instruction> code;
  std::vector<Function> functions;  // the kernel is first
  std::vector<Origin> origins;
  std::vector<SourceLine> source_lines;
  struct File {
    std::string path;
    bool is_users;
  };
  std::vector<File> files;

  int architecture = 0;                  // 90 for sm_90a
  u32 frame_bytes = 0;                   // of registers, for each depth of calls
  u32 first_word = 0, end_of_words = 0;  // where a frame keeps those with 4 bytes a lane
  u32 stack_alignment = kCallSlot;
  u32 local_alignment = 1;  // the most that a variable asks for: beyond that, ptxas decides where it is
  u32 first_shared = 0, dynamic_shared = 0;  // where the usable part starts, and the dynamic part
  struct SharedVariable {
    std::string name;
    u32 start, bytes;
  };
  std::vector<SharedVariable> shared_variables;  // the static ones, by address
  const bool spaces_shared;
  Dim3 required_cluster = {0, 0, 0};
  bool uses_grid_workspace = false;

  std::vector<std::unique_ptr<Storage>> variables;
  struct Parameter {
    u8* data;
    u32 bytes;
  };
  std::vector<Parameter> parameters;

  std::shared_ptr<void> heap;  // malloc's records
  std::vector<Operand> operands;
  std::vector<std::shared_ptr<const void>> kept;  // constants and details
};

}  // namespace ptx
