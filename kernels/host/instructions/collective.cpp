// Operations among the lanes of a mask. Each is two instructions: the lanes meet, even if they come by different
// statements, and then they collect their results.
#include "atomic.h"
#include "lanewise.h"

namespace ptx {
namespace {

using Exchange = Warp::Exchange;
using Combine = void (*)(Exchange&, Mask lanes, Mask live);

// Lanes that come together with different masks have not met.
void report_groups(const Warp& warp, const Instruction& in, Mask lanes) {
  for (Mask group; lanes; lanes &= ~group)
    warp.synchronized(in, group = lanes & warp.exchange.members[first_lane(lanes)], Sync::warp);
}

// The first operand is the mask of members.
void meet(Warp& warp, const Instruction& in, Mask lanes, Combine combine) {
  Exchange& exchange = warp.exchange;
  const Mask* members = warp.values<Mask>(in[0]);
  Mask needed = 0, included = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Mask mine = members[lane], earlier = exchange.members[lane];
    exchange.members[lane] = lanes & kLaneBits[lane] ? mine : earlier;
    needed |= lanes & kLaneBits[lane] ? mine : 0, included |= mine & kLaneBits[lane];
  }
  if (const Mask strays = lanes & ~included) {
    const int lane = first_lane(strays);
    warp.fail(in, lane, text("lane %d is not in the mask %#010x of its warp operation", lane, members[lane]),
              Fault::unnoticed);
  }
  if (!(needed & warp.live & ~lanes)) {
    combine(exchange, lanes, warp.live);
    if (warp.launch.observer) report_groups(warp, in, lanes);
    return;
  }
  for (int lane : each(lanes)) {
    exchange.combine[lane] = combine;
    warp.suspend(in, lane_bit(lane), {Wait::members, members[lane]});
  }
  settle_members(warp, in);
}

void set_flags(Exchange& exchange, Mask flags, Mask lanes) { exchange.flags ^= (exchange.flags ^ flags) & lanes; }

void collect_value(Warp& warp, const Instruction& in, Mask lanes) {
  warp.set_lanes(in[0], warp.exchange.result, lanes);
}
void collect_flag(Warp& warp, const Instruction& in, Mask lanes) {
  warp.set_predicate(in[0], warp.exchange.flags, lanes);
}

// The result is d, p or d|p.
void emit_collection(Decoder& d) {
  for (const Term& term : d[0].kind == Term::pair ? d[0].items : std::vector{d[0]}) {
    if (term.symbol == "_") continue;
    if (d.register_bits(term) == 1) d.emit(collect_flag, {d.write(term, kPred)});
    else d.emit(collect_value, {d.write(term, kB32)});
  }
}

void combine_shuffle(Exchange& exchange, Mask lanes, Mask) {
  for (int lane : each(lanes)) {
    const u32 source = exchange.source[lane];
    exchange.result[lane] = has_lane(lanes, source) ? exchange.value[source] : exchange.absent;
  }
}

enum Shuffle { up, down, butterfly, indexed };

template <Shuffle mode>
void shuffle(Warp& warp, const Instruction& in, Mask lanes) {
  const u32 *a = warp.values<u32>(in[1]), *b = warp.values<u32>(in[2]), *c = warp.values<u32>(in[3]);
  Mask in_range = 0;
  for (int lane : each(lanes)) {
    const int offset = b[lane] & 31, segment = c[lane] >> 8 & 31, limit = (lane & segment) | (c[lane] & 31 & ~segment);
    const int source = mode == up          ? lane - offset
                       : mode == down      ? lane + offset
                       : mode == butterfly ? lane ^ offset
                                           : (lane & segment) | (offset & ~segment);
    const bool is_in_range = mode == up ? source >= limit : source <= limit;
    warp.exchange.value[lane] = a[lane], warp.exchange.source[lane] = is_in_range ? source : lane;
    in_range |= Mask(is_in_range) << lane;
  }
  set_flags(warp.exchange, in_range, lanes);
  warp.exchange.absent = warp.launch.unwritten * 0x01010101u;
  meet(warp, in, lanes, combine_shuffle);
}

void decode_shfl(Decoder& d) {
  const Handler handlers[] = {nullptr, shuffle<up>, shuffle<down>, shuffle<butterfly>, shuffle<indexed>};
  const Type& type = d.take_type();
  d.emit(handlers[1 + d.take_one_of({"up", "down", "bfly", "idx"})],
         {d.read(4, kB32), d.read(1, type), d.read(2, kB32), d.read(3, kB32)});
  emit_collection(d);
}

// Each lane brings one value, and `source` carries the operation's details.
struct Meeting {
  Combine combine;
  u32 details;
};

void bring_value(Warp& warp, const Instruction& in, Mask lanes) {
  const Meeting& meeting = in.detail<Meeting>();
  for (int lane : each(lanes))
    warp.exchange.value[lane] = warp.get(in[1], lane), warp.exchange.source[lane] = meeting.details;
  meet(warp, in, lanes, meeting.combine);
}

// Calls `answer` for each set of lanes with one mask. It returns their value, and sets their flag.
template <u32 (*answer)(const Exchange&, Mask group, bool& flag)>
void combine_groups(Exchange& exchange, Mask lanes, Mask live) {
  while (lanes) {
    const Mask members = exchange.members[first_lane(lanes)];
    bool flag = false;
    const u32 result = answer(exchange, members & live, flag);
    for (int lane : each(lanes & members)) {
      if (exchange.members[lane] != members) continue;
      exchange.result[lane] = result, lanes &= ~lane_bit(lane);
      set_flags(exchange, -Mask(flag), lane_bit(lane));
    }
  }
}

Mask lanes_with(const Exchange& exchange, Mask group, u64 value) {
  Mask matching = 0;
  for (int lane = 0; lane < kLanes; ++lane) matching |= exchange.value[lane] == value ? kLaneBits[lane] : 0;
  return matching & group;
}

u32 vote(const Exchange& exchange, Mask group, bool& flag) {
  const Mask in_favour = lanes_with(exchange, group, 1);
  const bool answers[] = {in_favour == group, in_favour != 0, in_favour == group || !in_favour, false};
  flag = answers[exchange.source[first_lane(group)] % 4];
  return in_favour;
}

u32 match_all(const Exchange& exchange, Mask group, bool& flag) {
  flag = lanes_with(exchange, group, exchange.value[first_lane(group)]) == group;
  return flag ? group : 0;
}

u32 elect(const Exchange&, Mask group, bool&) { return first_lane(group); }

void combine_election(Exchange& exchange, Mask lanes, Mask live) {
  combine_groups<elect>(exchange, lanes, live);
  for (int lane : each(lanes)) set_flags(exchange, lane_bit(exchange.result[lane]), lane_bit(lane));
}

void combine_match_any(Exchange& exchange, Mask lanes, Mask live) {
  for (int lane : each(lanes))
    exchange.result[lane] = lanes_with(exchange, exchange.members[lane] & live, exchange.value[lane]);
}

enum { kOperations = 15, kSigned = 16, kFloat = 32, kOfMagnitudes = 64, kKeepsNan = 128 };

u32 reduce(const Exchange& exchange, Mask group, bool&) {
  static const Type* const kTypes[] = {&kB32, find_type("s32"), find_type("f32")};
  const u32 details = exchange.source[first_lane(group)], mask = details & kOfMagnitudes ? ~0u >> 1 : ~0u;
  const Reduction reduction = {Reduction::Operation(details & kOperations), kTypes[details / kSigned % 4]};
  u32 result = exchange.value[first_lane(group)] & mask;
  for (int lane : each(group)) {
    const u32 value = exchange.value[lane] & mask;
    if (details & kKeepsNan && __builtin_isnan(bit_cast<f32>(value))) return ~0u >> 1;
    if (details & kFloat || lane != first_lane(group)) result = reduction.combine(result, value);
  }
  return result;
}

void emit_meeting(Decoder& d, Combine combine, const Type& type, u32 details = 0) {
  d.take("sync");
  d.emit(bring_value, {d.read(2, kB32), d.read(1, type)}, Meeting{combine, details});
  emit_collection(d);
}

void decode_vote(Decoder& d) {
  d.take_type();
  emit_meeting(d, combine_groups<vote>, kPred, d.take_one_of({"all", "any", "uni", "ballot"}));
}

void decode_match(Decoder& d) {
  emit_meeting(d, d.take_one_of({"any", "all"}) ? combine_groups<match_all> : combine_match_any, d.take_type());
}

void decode_redux(Decoder& d) {
  const Type& type = d.take_type();
  emit_meeting(d, combine_groups<reduce>, type,
               take_operation(d) | kSigned * type.is_signed() | kFloat * type.is_float() |
                   kOfMagnitudes * d.take("abs") | kKeepsNan * d.take("NaN"));
}

void decode_elect(Decoder& d) {
  d.emit([](Warp& warp, const Instruction& in, Mask lanes) { meet(warp, in, lanes, combine_election); },
         {d.read(1, kB32)});
  emit_collection(d);
}

void synchronize(Warp& warp, const Instruction& in, Mask lanes) {
  meet(warp, in, lanes, [](Exchange&, Mask, Mask) {});
}

void read_active(Warp& warp, const Instruction& in, Mask lanes) { warp.set_all(in[0], lanes, lanes); }

const Family family{
    {"shfl.sync", decode_shfl},
    {"vote.sync", decode_vote},
    {"match", decode_match},
    {"redux.sync", decode_redux},
    {"elect.sync", decode_elect},
    {"bar.warp.sync", [](Decoder& d) { d.emit(synchronize, {d.read(0, kB32)}); }},
    {"activemask", [](Decoder& d) { d.emit(read_active, {d.write(0, d.take_type())}); }},
};

}  // namespace

void settle_members(Warp& warp, const Instruction& in) {
  Exchange& exchange = warp.exchange;
  for (Mask rest = warp.waiting(Wait::members); rest;) {
    const Mask members = exchange.members[first_lane(rest)];
    const Combine combine = exchange.combine[first_lane(rest)];
    Mask here = 0;
    for (int lane : each(rest))
      here |= Mask(exchange.members[lane] == members && exchange.combine[lane] == combine) << lane;
    rest &= ~here;
    if (members & warp.live & ~here) continue;
    combine(exchange, here, warp.live);
    warp.synchronized(in, here, Sync::warp);
    warp.resume(here);
  }
}

}  // namespace ptx
