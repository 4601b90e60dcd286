// The functions that a GPU's driver provides: printf, assert, malloc and free.
#include <cstdio>

#include "../core/lock.h"
#include "../core/machine.h"
#include "../loader/builder.h"

namespace ptx {
namespace {

constexpr u64 kHeapBytes = 8 << 20;  // a GPU's default
constexpr Name kHeap = "the heap";

u64& slot(u8* slots, int index) { return *reinterpret_cast<u64*>(slots + index * kCallSlot); }

std::string read_string(Warp& warp, const Instruction& in, int lane, u64 address, size_t most = Name::npos) {
  if (!address) return "(null)";
  std::string characters;
  while (characters.size() < most) {
    const char next = *warp.locate(in, lane, Space::generic, address++, 1, 1, Access::read);
    if (!next) break;
    characters += next;
  }
  return characters;
}

void print(Warp& warp, const Instruction& in, int lane, u8* slots) {
  const std::string format = read_string(warp, in, lane, slot(slots, 1));
  u64 arguments = slot(slots, 2), count = 0;
  const auto next_argument = [&](u32 bytes) {
    u64 value = 0;
    arguments = round_up(arguments, bytes) + bytes, ++count;
    memcpy(&value, warp.locate(in, lane, Space::generic, arguments - bytes, bytes, bytes, Access::read), bytes);
    return value;
  };
  std::string output;
  for (size_t at = 0; at < format.size(); ++at) {
    const size_t end = format[at] == '%' ? format.find_first_not_of("#0- +*.0123456789hlzjt", at + 1) : Name::npos;
    if (end == Name::npos || Name("cdiouxXpeEfFgGaAs%").find(format[end]) == Name::npos) {
      output += format[at];
      continue;
    }
    std::string style;
    bool is_long = false;
    for (; at < end; ++at) {
      if (Name("lzjt").find(format[at]) != Name::npos) is_long = true;
      else style += format[at] == '*' ? text("%d", s32(next_argument(4))) : std::string(1, format[at]);
    }
    const char kind = format[end];
    const size_t point = style.find('.'), precision = point == Name::npos ? point : atol(&style[point + 1]);
    if (kind == '%') output += kind;
    else if (kind == 's')
      output += text((style + kind).c_str(), read_string(warp, in, lane, next_argument(8), precision).c_str());
    else if (Name("eEfFgGaA").find(kind) != Name::npos)
      output += text((style + kind).c_str(), bit_cast<f64>(next_argument(8)));
    else if (kind == 'p') output += text((style + kind).c_str(), next_argument(8));
    else if (is_long && kind != 'c') output += text((style + 'l' + kind).c_str(), next_argument(8));
    else output += text((style + kind).c_str(), u32(next_argument(4)));
  }
  fwrite(output.data(), 1, output.size(), stdout);
  slot(slots, 0) = count;
}

void fail_assertion(Warp& warp, const Instruction& in, int lane, u8* slots) {
  warp.fail(in, lane, "device-side assert `" + read_string(warp, in, lane, slot(slots, 0)) + "` failed");
}

// Pieces are powers of two in size, and each size has a list of those that were freed.
struct Heap {
  struct Header {
    u64 size_class, mark;
  };
  static constexpr u64 kInUse = 0x6b62'6865'6170;

  u64 used;
  std::vector<Header*> freed[24];
};

Mutex heap_lock;

Heap& heap_of(const Program& program) { return *static_cast<Heap*>(program.heap.get()); }

void allocate(Warp& warp, const Instruction&, int, u8* slots) {
  Heap& heap = heap_of(warp.launch.program);
  const u64 size_class = std::bit_width(clamp<u64>(slot(slots, 1), sizeof(Heap::Header), kHeapBytes) - 1);
  Heap::Header* header = nullptr;
  const Lock held(heap_lock);
  if (std::vector<Heap::Header*>& freed = heap.freed[size_class]; !freed.empty()) {
    header = freed.back();
    freed.pop_back();
  } else if (const u64 end = heap.used + sizeof(Heap::Header) + (1 << size_class); end <= kHeapBytes) {
    header = reinterpret_cast<Heap::Header*>(warp.launch.program.variable(kHeap)->data + std::exchange(heap.used, end));
  }
  if (header) *header = {size_class, Heap::kInUse}, memset(header + 1, warp.launch.unwritten, 1 << size_class);
  slot(slots, 0) = header ? u64(header + 1) : 0;
}

void release(Warp& warp, const Instruction& in, int lane, u8* slots) {
  if (!slot(slots, 0)) return;
  Heap& heap = heap_of(warp.launch.program);
  Heap::Header* const header = reinterpret_cast<Heap::Header*>(slot(slots, 0)) - 1;
  const bool is_in_heap = u64(header) - u64(warp.launch.program.variable(kHeap)->data) <= kHeapBytes - sizeof *header;
  if (!is_in_heap || std::exchange(header->mark, 0) != Heap::kInUse || header->size_class >= std::size(heap.freed))
    warp.fail(in, lane, "free was given memory that is not from malloc, or was freed before");
  const Lock held(heap_lock);
  heap.freed[header->size_class].push_back(header);
}

}  // namespace

decltype(Function::system_call) find_system_call(Name name, Program& program) {
  if (name == "vprintf") return print;
  if (name == "__assertfail") return fail_assertion;
  if (name != "malloc" && name != "free") return nullptr;
  if (!program.heap) {
    program.heap = std::make_shared<Heap>();
    program.variables.push_back(std::make_unique<Storage>(kHeap, Space::global, kHeapBytes));
  }
  return name == "malloc" ? allocate : release;
}

}  // namespace ptx
