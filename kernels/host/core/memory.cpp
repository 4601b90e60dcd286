// The one place where an address becomes a pointer.
#include "lock.h"
#include "machine.h"

namespace ptx {
namespace {

constexpr u64 kLargestStack = 512 << 10;

Mutex regions_lock;
std::vector<Region>& regions = *new std::vector<Region>;  // outlives every program

// How many regions start at or before the address.
size_t count_up_to(const std::vector<Region>& sorted, u64 address) {
  size_t low = 0;
  for (size_t high = sorted.size(); low < high;) {
    const size_t middle = (low + high) / 2;
    if (sorted[middle].start <= address) low = middle + 1;
    else high = middle;
  }
  return low;
}

bool fits(u64 offset, u64 bytes, u64 size) { return offset <= size && bytes <= size - offset; }

}  // namespace

void add_region(Region region) {
  const Lock held(regions_lock);
  regions.insert(regions.begin() + count_up_to(regions, region.start), region);
}

void remove_region(u64 start) {
  const Lock held(regions_lock);
  regions.erase(regions.begin() + count_up_to(regions, start) - 1);
}

std::vector<Region> all_regions() {
  const Lock held(regions_lock);
  return regions;
}

const Region* Launch::region_at(u64 address) const {
  const size_t count = count_up_to(regions, address);
  return count && address - regions[count - 1].start < regions[count - 1].bytes ? &regions[count - 1] : nullptr;
}

void Warp::locate(const Instruction& instruction, Mask lanes, const Operand& operand, u32 bytes, Access access,
                  Pointers& pointers) {
  const bool is_located =
      lanes && (operand.lane_bytes == 8 ? locate_together<u64>(instruction, lanes, operand, bytes, access, pointers)
                                        : locate_together<u32>(instruction, lanes, operand, bytes, access, pointers));
  if (!is_located) {
    pointers.fill(scratch_.bytes);
    for (int lane : each(lanes))
      pointers[lane] = resolve(instruction, lane, operand.space, address(operand, lane), bytes, bytes, access);
  }
  note(instruction, lanes, pointers, bytes, access);
}

u8* Warp::locate(const Instruction& instruction, int lane, Space space, u64 address, u64 bytes, u32 alignment,
                 Access access) {
  Pointers pointers;
  pointers[lane] = resolve(instruction, lane, space, address, bytes, alignment, access);
  note(instruction, lane_bit(lane), pointers, bytes, access);
  return pointers[lane];
}

const Region* Warp::region_at(const Instruction& instruction, u64 address) {
  const Region*& recent = cluster.recent_regions[instruction.origin % std::size(cluster.recent_regions)];
  if (!recent || address - recent->start >= recent->bytes) recent = launch.region_at(address);
  return recent;
}

void Warp::note(const Instruction& instruction, Mask lanes, const Pointers& pointers, u64 bytes, Access access) {
  if (access == Access::write || access == Access::volatile_write || access == Access::async_write)
    has_changed = true, repeats_ = 0;
  if (launch.observer) launch.observer->accessed(*this, instruction, lanes, pointers, bytes, access);
}

// The usual case, vectorised: every lane's address is good, and in the same stretch of memory as the first one's.
template <class Address>
bool Warp::locate_together(const Instruction& instruction, Mask lanes, const Operand& operand, u32 bytes, Access access,
                           Pointers& pointers) {
  const u64 first = address(operand, first_lane(lanes));
  const Space space = operand.space == Space::generic ? space_of(first) : operand.space;
  u64 start = operand.space == Space::generic ? first & ~low_bits(32) : 0, size, host, lane_stride = 0;
  if (space == Space::shared) {
    start += block.shared_base() + launch.program.first_shared;
    size = block.shared_end - launch.program.first_shared, host = u64(block.shared + launch.program.first_shared);
  } else if (space == Space::local) {
    size = lane_stride = stack_bytes_, host = u64(stack_.data());
  } else {
    const Region* region = region_at(instruction, first);
    if (!region || (writes(access) && region->space != Space::global)) return false;
    start = host = region->start, size = region->bytes;
  }
  if (size < bytes || Address(start) != start) return false;

  alignas(32) Address completed[kLanes];  // with the first lane's address in those that take no part
  const Address* bases = values<Address>(operand);
  if (lanes != kAllLanes) {
    for (Address& base : completed) base = first - operand.offset;
    blend(completed, std::exchange(bases, completed), lanes);
  }
  const Address shift = operand.offset - start, last = size - bytes;
  u64* located = reinterpret_cast<u64*>(pointers.data());
  Address outside = 0, low = 0;  // an offset that is negative or past the last sets the top bit of `outside`
  INDEPENDENT_LANES
  for (int lane = 0; lane < kLanes; ++lane) {
    const Address offset = bases[lane] + shift;
    outside |= offset | (last - offset), low |= offset;
    located[lane] = host + offset;
  }
  for (int lane : each(writes(access) ? ~lanes : 0)) pointers[lane] = scratch_.bytes;
  if (lane_stride)
    for (int lane : each(lanes)) located[lane] += lane * lane_stride;
  return !(outside >> (8 * sizeof(Address) - 1)) && !(low & (bytes - 1));
}

u8* Warp::resolve(const Instruction& instruction, int lane, Space space, u64 address, u64 bytes, u32 alignment,
                  Access access) {
  if (space == Space::generic && (space = space_of(address)) != Space::global) address = u32(address);
  const auto refuse = [&](const std::string& why) {
    fail(instruction, lane,
         text("an illegal memory access: a %s of %lu bytes %s", writes(access) ? "write" : "read", bytes, why.c_str()),
         Fault::unnoticed);
  };
  if (space == Space::local) alignment = lesser(alignment, launch.program.local_alignment);
  if (address % alignment) {
    fail(instruction, lane,
         text("misaligned address %#lx%s: it must be a multiple of %u", address,
              space == Space::shared ? " in shared memory" : "", alignment));
  }
  if (space == Space::local) {
    if (!fits(address, bytes, stack_bytes_)) refuse(text("at %d, outside the thread's local memory", s32(address)));
    return local_memory(lane) + address;
  }
  if (space == Space::shared) {
    const u64 rank = u32(address) >> kRankShift, offset = address & low_bits(kRankShift);
    if (rank >= cluster.blocks.size() || offset < launch.program.first_shared)
      refuse(text("at %#lx, outside shared memory", address));
    const Block& owner = *cluster.blocks[rank];
    if (!fits(offset, bytes, owner.shared_end) && launch.shared_bytes)
      refuse(text("past the %u bytes of dynamic shared memory", launch.shared_bytes));
    if (!fits(offset, bytes, owner.shared_end)) refuse("past the end of shared memory, of which none is dynamic");
    if (!owner.live_warps && &owner != &block)
      refuse("in the shared memory of block " + describe(owner.index) + ", which has exited");
    return owner.shared + offset;
  }
  const Region* region = region_at(instruction, address);
  if (!region || !fits(address - region->start, bytes, region->bytes))
    refuse(text("at %#lx, outside every allocation and variable", address));
  if (writes(access) && region->space != Space::global) refuse("to a constant or a parameter");
  return reinterpret_cast<u8*>(address);
}

void Warp::grow_stack(const Instruction& instruction, int lane, u64 bytes) {
  if (bytes <= stack_bytes_) return;
  if (bytes > kLargestStack) fail(instruction, lane, text("stack overflow: %lu bytes of local memory", bytes));
  const u32 grown = std::bit_ceil(bytes);
  std::vector<u8> stack(size_t(grown) * kLanes, launch.unwritten);
  for (size_t owner = 0; owner < kLanes && stack_bytes_; ++owner)
    memcpy(&stack[owner * grown], local_memory(owner), stack_bytes_);
  stack_ = std::move(stack), stack_bytes_ = grown;
}

}  // namespace ptx
