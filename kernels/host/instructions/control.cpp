// Branches, calls and the stack.
#include "../core/machine.h"
#include "../loader/builder.h"

namespace ptx {

void jump(Warp& warp, const Instruction& in, Mask lanes) { warp.jump(*in.target, lanes); }

namespace {

const Declaration& declared(Decoder& d, const Term& term) {
  const Declaration* declaration = d.builder().statement->scope->find(term.symbol);
  if (!declaration) d.unsupported();
  return *declaration;
}

void emit_leaving(Decoder& d, Handler handler, int label = -1) {
  d.take("uni");
  d.emit(handler, {});
  Step& step = d.builder().steps.back();
  step.label = label, step.falls_through = step.is_guarded();
}

void decode_bra(Decoder& d) { emit_leaving(d, jump, declared(d, d[0]).place); }

void jump_if_equal(Warp& warp, const Instruction& in, Mask lanes) {
  Mask matching = 0;
  for (int lane : each(lanes)) matching |= Mask(warp.get(in[0], lane) == warp.get(in[1], lane)) << lane;
  if (matching) warp.jump(*in.target, matching);
}

void stray(Warp& warp, const Instruction& in, Mask lanes) {
  warp.fail(in, first_lane(lanes), "a jump past the end of its table");
}

void decode_brx(Decoder& d) {
  u32 index = 0;
  for (const Term& label : declared(d, d[1]).values) {
    d.emit(jump_if_equal, {d.read(0, kB32), d.constant(index++, kB32)});
    d.builder().steps.back().label = declared(d, label).place;
  }
  emit_leaving(d, stray);
}

void exit_thread(Warp& warp, const Instruction& in, Mask lanes) { warp.exit(in, lanes); }
void return_to_caller(Warp& warp, const Instruction&, Mask lanes) { warp.return_to_caller(lanes); }

void decode_return(Decoder& d) {
  emit_leaving(d, d.opcode() == "exit" || d.builder().routine.is_kernel ? exit_thread : return_to_caller);
}

void trap(Warp& warp, const Instruction& in, Mask lanes) {
  const bool lacks_grid = warp.launch.program.uses_grid_workspace && !warp.launch.is_cooperative;
  warp.fail(in, first_lane(lanes),
            lacks_grid
                ? "a trap was reached: a grid can synchronize only in a cooperative launch (kernel.cooperative: true)"
                : "a trap was reached");
}

// Where a result or an argument is in the caller's part of the stack, and in the callee's.
struct Slot {
  u32 in_caller, in_callee, bytes;
};

struct Call {
  std::vector<Slot> results, arguments;
  u32 bytes = 0;
};

void call(Warp& warp, const Instruction& in, Mask lanes) {
  const Call& slots = in.detail<Call>();
  const std::vector<Function>& functions = warp.launch.program.functions;
  while (lanes) {
    const u64 address = warp.get(in[0], first_lane(lanes)), index = address - kFirstFunction;
    if (!index || index >= functions.size() || (!functions[index].entry && !functions[index].system_call))
      warp.fail(in, first_lane(lanes), text("a call to %#lx, which is no function", address));
    const Function& callee = functions[index];
    Mask callers = 0;
    for (int lane : each(lanes)) {
      if (warp.get(in[0], lane) != address) continue;
      callers |= lane_bit(lane);
      const u64 base = warp.get(kStackBase, lane), top = warp.get(kStackTop, lane);
      warp.grow_stack(in, lane, top + greater(callee.local_bytes, slots.bytes));
      u8* const stack = warp.local_memory(lane);
      for (const Slot& slot : slots.arguments)
        memcpy(stack + top + slot.in_callee, stack + base + slot.in_caller, slot.bytes);
      if (callee.system_call) callee.system_call(warp, in, lane, stack + top);
    }
    if (callee.entry) warp.call(in, callee, callers);
    lanes &= ~callers;
  }
}

void take_results(Warp& warp, const Instruction& in, Mask lanes) {
  for (int lane : each(lanes)) {
    u8* const stack = warp.local_memory(lane);
    for (const Slot& slot : in.detail<Call>().results)
      memcpy(stack + warp.get(kStackBase, lane) + slot.in_caller, stack + warp.get(kStackTop, lane) + slot.in_callee,
             slot.bytes);
  }
}

void decode_call(Decoder& d) {
  d.take("uni");
  Call slots;
  const auto lay_out = [&](const Term& list, std::vector<Slot>& into) {
    for (const Term& term : list.items) {
      const Declaration& variable = declared(d, term);
      if (!variable.is_in_frame) d.unsupported();
      into.push_back({u32(variable.place), u32(round_up(slots.bytes, greater(variable.alignment, kCallSlot))),
                      u32(variable.bytes)});
      slots.bytes = into.back().in_callee + variable.bytes;
    }
  };
  const int callee = d[0].kind == Term::list;
  if (callee) lay_out(d[0], slots.results);
  if (callee + 1 < d.count()) lay_out(d[callee + 1], slots.arguments);
  d.emit(call, {d.read(callee, kB64)}, slots);
  if (callee) d.emit(take_results, {}, slots);

  if (d.register_bits(d[callee])) return;
  const Declaration& named = declared(d, d[callee]);
  if (!named.routine->is_defined && !d.builder().loader.program.functions[named.place - kFirstFunction].system_call)
    d.unsupported("the call to " + std::string(named.name));
}

void allocate(Warp& warp, const Instruction& in, Mask lanes) {
  const u64 unit = warp.launch.program.stack_alignment;
  for (int lane : each(lanes)) {
    const u64 start = round_up(warp.get(kStackTop, lane), greater(warp.get(in[2], lane), unit));
    const u64 top = start + round_up(lesser(warp.get(in[1], lane), low_bits(40)), unit);
    warp.grow_stack(in, lane, top);
    warp.set(in[0], lane, start), warp.set(kStackTop, lane, top);
  }
}

void decode_alloca(Decoder& d) {
  const Type& type = d.take_type();
  d.take_space();
  d.emit(allocate, {d.write(0, type), d.read(1, type), d.constant(d.count() > 2 ? d[2].value : 1, kB32)});
}

const Family family{
    {"bra", decode_bra},
    {"brx.idx", decode_brx},
    {"call", decode_call},
    {"ret", decode_return},
    {"exit", decode_return},
    {"trap", [](Decoder& d) { emit_leaving(d, trap); }},
    {"brkpt", [](Decoder& d) { emit_leaving(d, trap); }},
    {"alloca", decode_alloca},
    {"stacksave", [](Decoder& d) { d.take_type(), d.emit_copy(d.write(0, kB32), kStackTop); }},
    {"stackrestore", [](Decoder& d) { d.take_type(), d.emit_copy(kStackTop, d.read(0, kB32)); }},
};

}  // namespace
}  // namespace ptx
