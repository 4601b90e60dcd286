// The memory that a kernel can reach, each piece with its name and its shadow.
#pragma once

#include "shadow.h"

namespace ptx {

// Mirrored by _Tensor in pipeline/device/host/sanitizer.py.
struct Tensor {
  const char* name;
  u64 start, bytes;
  bool is_input, is_result, is_unwritten;
};

// Gives a tensor's memory the device's contents, before the kernel first touches it.
using Fetch = void (*)(u32 tensor, u64 offset, u64 bytes);

struct Memory {
  Memory(std::string name, u64 start, u64 bytes) : name(std::move(name)), start(start), bytes(bytes), shadow(bytes) {}
  bool holds(const u8* pointer) const { return u64(pointer) - start < bytes; }
  bool starts_unwritten(u64 offset) const {
    for (const auto& [first, size] : set_by_host)
      if (offset - first < size) return false;
    return is_unwritten;
  }

  std::string name;
  u64 start, bytes;
  Shadow shadow;
  bool is_watched = true;  // and not read-only
  bool is_unwritten = false, is_shared = false;
  int tensor = -1;
  // Of a tensor.
  std::vector<bool> has_chunk = {};
  std::vector<std::pair<u64, u64>> set_by_host = {};  // offsets and sizes
  bool takes_atomics = false;
};

class Memories {
 public:
  Memories(const Tensor* tensors, u32 count, Fetch fetch);

  void begin() { shared_.clear(), last_ = nullptr; }
  void start(const Cluster& cluster);
  Memory& find(const Warp& warp, const u8* pointer) { return last_ && last_->holds(pointer) ? *last_ : search(warp, pointer); }
  // Returns how many chunks it had to fetch.
  u32 prepare(Memory& memory, u64 offset, u64 bytes, u8 unwritten);
  void prepare_for_host(u64 address, u64 bytes, bool writes, u8 unwritten);
  // Of all that was written to the results.
  u64 digest() const;

 private:
  Memory& search(const Warp& warp, const u8* pointer);

  const std::vector<Tensor> tensors_;
  const Fetch fetch_;
  std::unordered_map<u64, Memory> global_;  // by start
  std::unordered_map<const Block*, Memory> shared_;
  Memory* last_ = nullptr;
};

// As "byte 12 of the shared variable tile".
std::string describe_place(const Memory& memory, u64 offset, const Program& program);
std::string describe_overrun(const Program& program, u64 offset);

// For an offset before dynamic shared memory. What comes before the first variable is the system's.
inline bool is_in_one_variable(const Program& program, u64 offset, u64 bytes) {
  for (const Program::SharedVariable& variable : program.shared_variables)
    if (offset >= variable.start && offset + bytes <= variable.start + variable.bytes) return true;
  return offset < reserved_shared(program.architecture);
}

}  // namespace ptx
