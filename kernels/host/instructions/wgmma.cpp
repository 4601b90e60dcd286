// wgmma. It reads shared memory and gives its sums only when something waits for it.
//
// Until then the sums are kept aside, and their registers hold a NaN that says where. So a kernel that does not wait
// reads NaN, while the compiler is still free to move such a register, as it is on a GPU.
#include "../core/machine.h"
#include "swizzle.h"
#include "tensor_core.h"

namespace ptx {
namespace {

constexpr int kWarpsInGroup = 4, kLineBytes = 16;
constexpr u32 kInFlight = 0x7ffb7ffb, kQuietNan = 0x7fc00000;  // the first is NaN as two f16 too

// The operands are these, then A's descriptor or its registers, then the sums to read, then the sums to write.
enum OperandIndex { kDescriptorB, kAccumulates, kMetadata, kOperandA };

struct Wgmma {
  Product product;
  int selector = 0, sums = 0;
  bool has_a_in_registers = false, negates = false, is_a_transposed = false, is_b_transposed = false;

  int first_sum() const { return kOperandA + (has_a_in_registers ? 4 : 1); }
};

// A matrix in shared memory, as its descriptor lays it out in tiles.
class SharedMatrix {
 public:
  SharedMatrix(u64 descriptor, bool is_transposed)
      : start_(field(descriptor)), leading_(field(descriptor >> 16)), stride_(field(descriptor >> 32)),
        base_((descriptor >> 49 & 7) << 7), span_(descriptor >> 62 ? 256 >> (descriptor >> 62) : kLineBytes),
        is_transposed_(is_transposed) {}

  // Of one line of the tile that is `across` tiles along M or N, and `deep` along K.
  u32 address(int across, int deep, int line) const {
    if (is_transposed_ && span_ > kLineBytes) std::swap(across, deep);
    const u32 bytes = deep * kLineBytes;
    const u32 offset = across * stride_ + (bytes >> __builtin_ctz(span_)) * leading_ + (bytes & (span_ - 1));
    return swizzled(start_ + offset + line * span_ - base_, span_) + base_;
  }

  // Faults now, for what will be read later. Without an observer, the first and last tiles are enough.
  void check(Warp& warp, const Instruction& in, int lane, int first, int count, int depth) const {
    const bool is_observed = warp.launch.observer;
    for (int across = first; across < first + count; across += is_observed ? 1 : greater(count - 1, 1))
      for (int deep = 0; deep < depth; ++deep)
        for (int line = 0; line < 8; line += is_observed ? 1 : 7)
          warp.locate(in, lane, Space::shared, warp.block.shared_base() + address(across, deep, line), kLineBytes, 1, Access::async_read);
  }

  Tile read(const Block& block, int across, int deep, u32* tile) const {
    for (int line = 0; line < 8; ++line)
      memcpy(tile + 4 * line, block.shared + lesser(address(across, deep, line), block.shared_end - kLineBytes), kLineBytes);
    if (is_transposed_) transpose_tile(tile, tile);
    return tile;
  }

 private:
  static u32 field(u64 bits) { return (bits & 0x3fff) << 4; }

  u32 start_, leading_, stride_, base_, span_;
  bool is_transposed_;
};

// One warp's wgmmas.
class Flight : public Pending {
 public:
  void issue(Warp& warp, const Instruction& in);
  void commit() { group_ends_.push_back(issued()); }
  // Decides how many wgmmas a wait is for.
  void aim(size_t groups_left_pending);
  bool has_company(Warp& warp) const;
  void complete(Warp& warp);
  bool force(Warp&) override { return false; }  // no other thread can be waiting for a warp's sums

 private:
  struct Slot {
    u32 values[kLanes];
    u64 last_use;  // the number of the newest wgmma that adds to it, from 1; or 0 if it is free
  };
  struct Operation {
    const Wgmma* form;
    SharedMatrix a, b;
    bool accumulates, is_spoiled[2];
    u32 a_tiles[4][kLanes], metadata[kLanes];
    u16 slots[128];
  };

  u64 issued() const { return landed_ + operations_.size(); }
  Slot* slot_of(const u32* values);
  u16 set_aside(const u32* values);
  void land(const Warp& warp, u64 count);
  void multiply(const Warp& warp, Operation& operation);

  std::vector<Operation> operations_;
  std::vector<u64> group_ends_;
  std::vector<Slot> slots_;
  std::vector<u16> free_slots_;
  u64 landed_ = 0, awaited_ = 0, completed_ = 0;
};

Warp* warpgroup_of(Warp& warp) { return &warp - warp.index % kWarpsInGroup; }

Flight::Slot* Flight::slot_of(const u32* values) {
  const u32 slot = values[1] - kQuietNan;
  return values[0] == kInFlight && slot < slots_.size() && slots_[slot].last_use ? &slots_[slot] : nullptr;
}

u16 Flight::set_aside(const u32* values) {
  Slot* slot = slot_of(values);
  if (!slot) {
    if (free_slots_.empty()) free_slots_.push_back(slots_.size()), slots_.emplace_back();
    slot = &slots_[free_slots_.back()];
    free_slots_.pop_back();
    memcpy(slot->values, values, sizeof slot->values);
  }
  slot->last_use = issued();
  return slot - slots_.data();
}

void Flight::issue(Warp& warp, const Instruction& in) {
  const Wgmma& form = in.detail<Wgmma>();
  const Product& product = form.product;
  Operation& operation = operations_.emplace_back(Operation{
      &form, {warp.get(in[kOperandA], 0), form.is_a_transposed}, {warp.get(in[kDescriptorB], 0), form.is_b_transposed},
      bool(warp.get(in[kAccumulates], 0))});
  // The four warps read B as one, so each answers for a quarter of it.
  const int tiles = product.n / 8, member = warp.index % kWarpsInGroup, first = tiles * member / kWarpsInGroup;
  operation.b.check(warp, in, 0, first, tiles * (member + 1) / kWarpsInGroup - first, product.tiles_along(product.k));
  for (int half = 0; half < 2 && !form.has_a_in_registers; ++half) {
    operation.a.check(warp, in, 1 + half, member * 2 + half, 1, 2);
    operation.is_spoiled[half] = warp.launch.observer && warp.launch.observer->spoils(warp, in, 1 + half);
  }
  for (int tile = 0; tile < 4 && form.has_a_in_registers; ++tile)
    memcpy(operation.a_tiles[tile], warp.values<u32>(in[kOperandA + tile]), sizeof operation.a_tiles[tile]);
  memcpy(operation.metadata, warp.values<u32>(in[kMetadata]), sizeof operation.metadata);

  for (int sum = 0; sum < form.sums; ++sum) {
    operation.slots[sum] = set_aside(warp.values<u32>(in[form.first_sum() + sum]));
    u32* const values = warp.values<u32>(in[form.first_sum() + form.sums + sum]);
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = kInFlight;
    values[1] = kQuietNan + operation.slots[sum];
  }
}

void Flight::multiply(const Warp& warp, Operation& operation) {
  const Wgmma& form = *operation.form;
  const Product& product = form.product;
  Tile tiles[4];
  for (int tile = 0; tile < 4; ++tile) {
    tiles[tile] = operation.a_tiles[tile];
    if (!form.has_a_in_registers)
      operation.a.read(warp.block, warp.index % kWarpsInGroup * 2 + tile % 2, tile / 2, operation.a_tiles[tile]);
    if (operation.is_spoiled[tile % 2]) memset(operation.a_tiles[tile], warp.launch.unwritten, sizeof operation.a_tiles[tile]);
  }
  const Rows a(product, tiles, operation.metadata, form.selector, form.negates);
  const int depth = product.tiles_along(product.k), words = form.sums / (product.n / 8);
  for (int across = 0; across < product.n / 8; ++across) {
    u32 b_tiles[4][kLanes], *sums[4];
    for (int deep = 0; deep < depth; ++deep) tiles[deep] = operation.b.read(warp.block, across, deep, b_tiles[deep]);
    Factors b;
    b.unpack(product.b, tiles, depth);
    for (int word = 0; word < words; ++word) {
      sums[word] = slots_[operation.slots[across * words + word]].values;
      if (!operation.accumulates) memset(sums[word], 0, sizeof(Slot::values));
    }
    multiply_add(product, a, b, sums, sums);
  }
}

void Flight::land(const Warp& warp, u64 count) {
  const auto end = operations_.begin() + (greater(count, landed_) - landed_);
  for (auto operation = operations_.begin(); operation != end; ++operation, ++landed_) multiply(warp, *operation);
  operations_.erase(operations_.begin(), end);
}

void Flight::aim(size_t groups_left_pending) {
  if (group_ends_.size() <= groups_left_pending) return;
  awaited_ = group_ends_[group_ends_.size() - groups_left_pending - 1];
  group_ends_.erase(group_ends_.begin(), group_ends_.end() - groups_left_pending);
}

// A wgmma is the whole warpgroup's. Kernels rely on it: one thread's wait says that all four warps have read a stage.
bool Flight::has_company(Warp& warp) const {
  for (int member = 0; member < kWarpsInGroup && awaited_ > landed_; ++member)
    if (warpgroup_of(warp)[member].pending<Flight>().issued() < awaited_) return false;
  return true;
}

void Flight::complete(Warp& warp) {
  if (std::exchange(completed_, awaited_) == awaited_) return;
  for (int member = 0; member < kWarpsInGroup; ++member) {
    Warp& other = warpgroup_of(warp)[member];
    other.pending<Flight>().land(other, awaited_);
  }
  const auto is_done = [&](const Slot* slot) { return slot && slot->last_use && slot->last_use <= awaited_; };
  warp.for_each_word_register([&](u32* values) {
    if (const Slot* slot = slot_of(values); is_done(slot)) memcpy(values, slot->values, sizeof slot->values);
  });
  for (Slot& slot : slots_)
    if (is_done(&slot)) slot.last_use = 0, free_slots_.push_back(&slot - slots_.data());
}

void issue(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  if ((warp.index / kWarpsInGroup + 1u) * kWarpsInGroup * kLanes > warp.launch.block.volume() || lanes != kAllLanes)
    warp.fail(in, first_lane(lanes), "a wgmma needs all 128 threads of a warpgroup");
  warp.pending<Flight>().issue(warp, in);
  warp.has_changed = true;
  for (int member = 0; member < kWarpsInGroup; ++member) {
    Warp& other = warpgroup_of(warp)[member];
    const Mask waiting = other.waiting(Wait::warpgroup);
    if (waiting && other.pending<Flight>().has_company(other)) other.resume(waiting);
  }
}

void commit(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  warp.pending<Flight>().commit();
  warp.synchronized(in, lanes, Sync::commit);
}

void begin_wait(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  Flight& flight = warp.pending<Flight>();
  flight.aim(in.detail<u64>());
  if (!flight.has_company(warp)) warp.suspend(in, lanes, {Wait::warpgroup});
}

void end_wait(Warp& warp, const Instruction& in, Mask lanes) {
  warp.pending<Flight>().complete(warp);
  warp.synchronized(in, lanes, Sync::wait);
}

void fence(Warp& warp, const Instruction& in, Mask lanes) {
  if (warp.converge(in, lanes)) warp.synchronized(in, lanes, Sync::warp);
}

void decode_issue(Decoder& d) {
  Wgmma form{Product(d, d.take("sp"))};
  const Product& product = form.product;
  form.has_a_in_registers = d[1].kind == Term::vector;
  int next = 3;
  const Operand metadata = product.is_sparse ? d.read(next++, kB32) : d.constant(0, kB32);
  if (product.is_sparse) form.selector = d[next++].value;
  const Operand accumulates = d.read(next++, kPred);
  if (product.a.type->is_float()) form.negates = d[next].value != d[next + 1].value, next += 2;
  if (product.a.bits == 16) {
    form.is_a_transposed = !form.has_a_in_registers && d[next++].value;
    form.is_b_transposed = d[next].value;
  }
  const Operands sums = d.read_vector(d[0], kB32), a = d.read_vector(d[1], form.has_a_in_registers ? kB32 : kB64);
  form.sums = sums.size();
  d.emit(issue, Operands{d.read(2, kB64), accumulates, metadata} + a + sums + d.write_vector(d[0], kB32), form);
}

void decode_wait(Decoder& d) {
  d.emit(begin_wait, {}, d[0].value);
  d.emit(end_wait, {}, d[0].value);
}

const Family family{
    {"wgmma.mma_async", decode_issue},
    {"wgmma.fence.sync.aligned", [](Decoder& d) { d.emit(fence, {}); }},
    {"wgmma.commit_group.sync.aligned", [](Decoder& d) { d.emit(commit, {}); }},
    {"wgmma.wait_group.sync.aligned", decode_wait},
};

}  // namespace
}  // namespace ptx
