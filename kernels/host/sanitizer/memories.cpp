#include "memories.h"

#include <cxxabi.h>

#include <algorithm>

namespace ptx {
namespace {

using SharedVariable = Program::SharedVariable;

std::string plain_name(const std::string& mangled) {
  char* const whole = mangled.starts_with("_Z") ? abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr) : nullptr;
  const std::string name = whole ? whole : mangled;
  free(whole);
  return name.substr(name.rfind(':') + 1);
}

// The last that starts at or before the offset.
const SharedVariable* variable_before(const Program& program, u64 offset) {
  const SharedVariable* found = nullptr;
  for (const SharedVariable& variable : program.shared_variables)
    if (variable.start <= offset) found = &variable;
  return found;
}

}  // namespace

Memories::Memories(const Tensor* tensors, u32 count, Fetch fetch) : tensors_(tensors, tensors + count), fetch_(fetch) {
  for (u32 index = 0; index < count; ++index) {
    const Tensor& tensor = tensors[index];
    Memory& memory = global_.try_emplace(tensor.start, tensor.name, tensor.start, tensor.bytes).first->second;
    memory.is_watched = !tensor.is_input, memory.is_unwritten = tensor.is_unwritten, memory.tensor = index;
    memory.has_chunk.resize(tensor.bytes / Shadow::kChunkBytes + 1);
  }
}

void Memories::start(const Cluster& cluster) {
  last_ = nullptr;
  for (const auto& block : cluster.blocks) {
    Memory memory("shared memory", u64(block->shared), block->shared_end);
    memory.is_unwritten = memory.is_shared = true;
    shared_.insert_or_assign(block.get(), std::move(memory));
  }
}

Memory& Memories::search(const Warp& warp, const u8* pointer) {
  for (const auto& block : warp.cluster.blocks)
    if (u64(pointer - block->shared) < block->shared_end) return *(last_ = &shared_.at(block.get()));
  const Region& region = *warp.launch.region_at(u64(pointer));
  const auto [place, is_new] = global_.try_emplace(region.start, "global memory", region.start, region.bytes);
  last_ = &place->second;
  if (!is_new) return *last_;
  last_->is_watched = region.space == Space::global;
  for (const auto& variable : warp.launch.program.variables)
    if (u64(variable->data) == region.start) last_->name = plain_name(variable->name);
  // What one thread frees, another may be given, and nothing here says that malloc orders the two.
  if (last_->name == "the heap") last_->is_watched = false;
  return *last_;
}

u32 Memories::prepare(Memory& memory, u64 offset, u64 bytes, u8 unwritten) {
  u32 fetched = 0;
  for (u64 chunk = offset / Shadow::kChunkBytes; chunk * Shadow::kChunkBytes < offset + bytes; ++chunk) {
    if (memory.has_chunk[chunk]) continue;
    const u64 first = chunk * Shadow::kChunkBytes, size = lesser<u64>(Shadow::kChunkBytes, memory.bytes - first);
    if (memory.is_unwritten) memset(reinterpret_cast<u8*>(memory.start + first), unwritten, size);
    else fetch_(memory.tensor, first, size);
    memory.has_chunk[chunk] = true, ++fetched;
  }
  return fetched;
}

void Memories::prepare_for_host(u64 address, u64 bytes, bool writes, u8 unwritten) {
  for (const Tensor& tensor : tensors_) {
    const u64 offset = address - tensor.start;
    if (offset >= tensor.bytes) continue;
    Memory& memory = global_.at(tensor.start);
    const std::pair range = {offset, lesser(bytes, tensor.bytes - offset)};
    prepare(memory, offset, range.second, unwritten);
    if (writes && std::find(memory.set_by_host.begin(), memory.set_by_host.end(), range) == memory.set_by_host.end())
      memory.set_by_host.push_back(range);
  }
}

u64 Memories::digest() const {
  u64 sum = 0;
  for (const Tensor& tensor : tensors_) {
    if (!tensor.is_result) continue;
    const u8* const bytes = reinterpret_cast<const u8*>(tensor.start);
    const auto add = [&](u64 offset, u64 count) {
      for (u64 at = offset; at < offset + count; ++at) sum += mix(mix(&tensor - tensors_.data(), at), bytes[at]);
    };
    const Memory& memory = global_.at(tensor.start);
    memory.shadow.for_each_written(add);
    for (const auto& [offset, count] : memory.set_by_host) add(offset, count);
  }
  return sum;
}

std::string describe_place(const Memory& memory, u64 offset, const Program& program) {
  if (memory.is_shared && offset >= program.dynamic_shared)
    return text("byte %lu of dynamic shared memory", offset - program.dynamic_shared);
  if (const SharedVariable* variable = memory.is_shared ? variable_before(program, offset) : nullptr)
    return text("byte %lu of %s, in shared memory", offset - variable->start, plain_name(variable->name).c_str());
  return text("byte %lu of %s", offset, memory.name.c_str());
}

std::string describe_overrun(const Program& program, u64 offset) {
  const SharedVariable* variable = variable_before(program, offset);
  if (!variable) return "outside every shared variable";
  const bool is_last = variable == &program.shared_variables.back();
  const u64 next = is_last ? program.dynamic_shared : variable[1].start;
  if (next - offset < offset - lesser<u64>(offset, variable->start + variable->bytes))
    return text("%lu bytes before %s", next - offset,
                is_last ? "dynamic shared memory" : ("the shared variable " + plain_name(variable[1].name)).c_str());
  return text("at byte %lu of the shared variable %s, which has %u", offset - variable->start,
              plain_name(variable->name).c_str(), variable->bytes);
}

}  // namespace ptx
