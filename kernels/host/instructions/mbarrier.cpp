// A wait never blocks: it fails, and the loop around it is seen to spin. Only then does deferred work land.
#include "mbarrier.h"

#include "memory_order.h"

namespace ptx {
namespace {

constexpr u64 kMark = 1;
constexpr s64 kMostCount = (1 << 20) - 1;

// The first operand is the mbarrier's address.
template <void (*act)(Warp&, const Instruction&, int lane, Mbarrier)>
void for_each_lane(Warp& warp, const Instruction& in, Mask lanes) {
  warp.has_changed = true;
  for (int lane : each(lanes)) act(warp, in, lane, Mbarrier(warp, in, lane, in[0].space, warp.address(in[0], lane)));
}

void initialize(Warp& warp, const Instruction& in, int lane, Mbarrier mbarrier) {
  mbarrier.initialize(warp.get(in[1], lane));
}
void invalidate(Warp&, const Instruction&, int, Mbarrier mbarrier) { mbarrier.invalidate(); }
void expect(Warp& warp, const Instruction& in, int lane, Mbarrier mbarrier) {
  mbarrier.expect_bytes(warp.get(in[1], lane));
}
void complete(Warp& warp, const Instruction& in, int lane, Mbarrier mbarrier) {
  mbarrier.complete_bytes(warp.get(in[1], lane));
}

struct Arrival {
  bool expects_bytes, drops;
};

void arrive(Warp& warp, const Instruction& in, int lane, Mbarrier mbarrier) {
  const Arrival& arrival = in.detail<Arrival>();
  if (arrival.expects_bytes) mbarrier.expect_bytes(warp.get(in[1], lane));
  warp.set(in[2], lane, mbarrier.arrive(arrival.expects_bytes ? 1 : warp.get(in[1], lane), arrival.drops));
}

// A state's lowest bit is its parity, so a wait takes either.
void test(Warp& warp, const Instruction& in, Mask lanes) {
  Mask failed = 0;
  u64 saw = 0;
  const void* awaited[kLanes];
  int count = 0;
  for (Mask rest = lanes; rest;) {
    const int first = first_lane(rest);
    const u64 address = warp.address(in[0], first), parity = warp.get(in[1], first) & 1;
    Mask alike = 0;
    for (int lane : each(rest))
      alike |= Mask(warp.address(in[0], lane) == address && (warp.get(in[1], lane) & 1) == parity) << lane;
    rest &= ~alike;
    const Mbarrier mbarrier(warp, in, first, in[0].space, address);
    if (mbarrier.parity() != parity) warp.synchronized(in, alike, Sync::pass, mbarrier.key());
    else failed |= alike, saw = mix(saw, address + parity), awaited[count++] = mbarrier.key();
  }
  warp.set_predicate(in[2], ~failed, lanes);
  if (!failed) return warp.forget_polls();
  if (warp.poll(in, failed, saw, {Wait::mbarrier, warp.address(in[0], first_lane(failed)) & low_bits(kRankShift)}))
    while (count) warp.cluster.await(awaited[--count]);
}

Operand take_address(Decoder& d, int index) {
  take_memory_order(d), d.take("b64");
  return d.address(d[index], d.take_space());
}

template <auto act>
void decode_update(Decoder& d) {
  d.emit(for_each_lane<act>, {take_address(d, 0), d.count() > 1 ? d.read(1, kB32) : d.constant(0, kB32)});
}

template <bool drops>
void decode_arrive(Decoder& d) {
  d.take("noComplete");
  const int address = d[0].kind != Term::address;
  d.emit(for_each_lane<arrive>,
         {take_address(d, address), d.count() > address + 1 ? d.read(address + 1, kB32) : d.constant(1, kB32),
          address ? d.write(0, kB64) : d.temporary(kB64)},
         Arrival{d.take("expect_tx"), drops});
}

void decode_wait(Decoder& d) {
  d.emit(test, {take_address(d, 1), d.read(2, d.take("parity") ? kB32 : kB64), d.write(0, kPred)});
}

void read_pending(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes)) warp.set(in[0], lane, bit_cast<Mbarrier::State>(warp.get(in[1], lane)).pending);
}

const Family family{
    {"mbarrier.init", decode_update<initialize>},
    {"mbarrier.inval", decode_update<invalidate>},
    {"mbarrier.expect_tx", decode_update<expect>},
    {"mbarrier.complete_tx", decode_update<complete>},
    {"mbarrier.arrive", decode_arrive<false>},
    {"mbarrier.arrive_drop", decode_arrive<true>},
    {"mbarrier.test_wait", decode_wait},
    {"mbarrier.try_wait", decode_wait},
    {"mbarrier.pending_count", [](Decoder& d) { d.emit(read_pending, {d.write(0, kB32), d.read(1, d.take_type())}); }},
};

}  // namespace

Mbarrier::Mbarrier(Warp& warp, const Instruction& instruction, int lane, Space space, u64 address)
    : warp_(&warp), instruction_(&instruction), lane_(lane) {
  if (space != Space::shared && space_of(address) != Space::shared) fail("an mbarrier must be in shared memory");
  state_ = reinterpret_cast<State*>(
      warp.locate(instruction, lane, space, address, sizeof(State), sizeof(State), Access::mbarrier));
}

void Mbarrier::fail(const std::string& cause) const { warp_->fail(*instruction_, lane_, cause); }

Mbarrier::State& Mbarrier::state() const {
  if (state_->mark != kMark) fail("an mbarrier is used that is not initialised, or was overwritten");
  return *state_;
}

void Mbarrier::initialize(u32 count) {
  if (!count || count > kMostCount) fail(text("an mbarrier cannot expect %u arrivals", count));
  *state_ = {0, count, count, 0, kMark};
}

void Mbarrier::invalidate() { state_->mark = 0; }

u32 Mbarrier::parity() const { return state().parity; }

u64 Mbarrier::arrive(u32 count, bool drop) {
  const State before = state();
  if (count > before.pending)
    fail("an arrival too many at an mbarrier" + describe_mbarrier(reinterpret_cast<u8*>(state_)));
  state_->pending -= count, state_->expected -= drop ? count : 0;
  warp_->synchronized(*instruction_, lane_bit(lane_), Sync::arrive, state_);
  complete_phase_if_due();
  return bit_cast<u64>(before);
}

void Mbarrier::add_pending(u32 count) { state().pending += count; }

void Mbarrier::expect_bytes(s64 bytes) {
  const s64 total = state().bytes + bytes;
  if (total < -kMostCount || total > kMostCount) fail(text("an mbarrier cannot count %ld bytes", total));
  state_->bytes = total;
  complete_phase_if_due();
}

void Mbarrier::complete_bytes(s64 bytes) {
  warp_->synchronized(*instruction_, lane_bit(lane_), Sync::arrive, state_);
  expect_bytes(-bytes);
}

void Mbarrier::complete_phase_if_due() {
  if (state_->pending || state_->bytes) return;
  state_->parity ^= 1, state_->pending = state_->expected;
  warp_->synchronized(*instruction_, 0, Sync::complete, state_);
}

std::string describe_mbarrier(const u8* bytes) {
  const auto& state = *reinterpret_cast<const Mbarrier::State*>(bytes);
  return text(", whose phase of parity %d lacks %d of %d arrivals and %d bytes", int(state.parity), int(state.pending),
              int(state.expected), int(state.bytes));
}

}  // namespace ptx
