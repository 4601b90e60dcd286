// PTX never reuses a register. Packing them by liveness keeps a warp's registers in the CPU's cache.
#include "flow.h"

namespace ptx {
namespace {

// Step i reads at 2i, and writes at 2i + 1.
struct Span {
  u32 first, last;
};
using Lifetime = std::vector<Span>;  // latest first

template <class Visit>
void for_each_register(Step& step, Visit visit) {
  if (step.is_guarded()) visit(step.guard);
  for (Operand& operand : step.operands)
    if (operand.kind == Operand::unplaced) visit(operand);
}

class Allocator {
 public:
  explicit Allocator(FunctionBuilder& builder)
      : steps_(builder.steps), registers_(builder.registers), blocks_(basic_blocks(builder)),
        lifetimes_(registers_.size()), leaders_(registers_.size()) {
    for (size_t number = 0; number < leaders_.size(); ++number) leaders_[number] = number;
  }

  Places allocate() {
    measure_lifetimes(live_at_ends());
    for (const Step& step : steps_)
      if (step.is_copy) coalesce(leader(step.operands[0].where), leader(step.operands[1].where));
    std::erase_if(steps_, [&](const Step& step) {
      return step.is_copy && leader(step.operands[0].where) == leader(step.operands[1].where);
    });
    Places places;
    const std::vector<u32> place_of = assign(places);
    for (Step& step : steps_)
      for_each_register(step, [&](Operand& each) { each.where = place_of[leader(each.where)]; });
    return places;
  }

 private:
  // A guarded write may leave the old value.
  bool replaces(const Step& step, const Operand& operand) const {
    return operand.is_written && (!step.is_guarded() || registers_[operand.where].is_temporary);
  }

  // For each register, walks back from the blocks that need its value to those that make it.
  std::vector<std::vector<u32>> live_at_ends() {
    std::vector<std::vector<u32>> needed_in(registers_.size()), made_in(needed_in), predecessors(blocks_.size());
    for (u32 block = 0; block < blocks_.size(); ++block) {
      for (int next : {blocks_[block].taken, blocks_[block].following})
        if (next >= 0) predecessors[next].push_back(block);
      const auto is_noted = [&](const std::vector<u32>& list) { return !list.empty() && list.back() == block; };
      for (size_t at = blocks_[block].begin; at < blocks_[block].end; ++at) {
        for_each_register(steps_[at], [&](const Operand& each) {
          if (!each.is_written && !is_noted(made_in[each.where]) && !is_noted(needed_in[each.where]))
            needed_in[each.where].push_back(block);
        });
        for_each_register(steps_[at], [&](const Operand& each) {
          if (replaces(steps_[at], each) && !is_noted(made_in[each.where])) made_in[each.where].push_back(block);
        });
      }
    }

    std::vector<std::vector<u32>> live(blocks_.size());
    std::vector<u32> makes(blocks_.size(), ~0u);
    for (u32 number = 0; number < registers_.size(); ++number) {
      for (u32 block : made_in[number]) makes[block] = number;
      for (std::vector<u32>& open = needed_in[number]; !open.empty();) {
        const u32 block = open.back();
        open.pop_back();
        for (u32 earlier : predecessors[block]) {
          if (!live[earlier].empty() && live[earlier].back() == number) continue;
          live[earlier].push_back(number);
          if (makes[earlier] != number) open.push_back(earlier);
        }
      }
    }
    return live;
  }

  void measure_lifetimes(const std::vector<std::vector<u32>>& live_at_end) {
    for (size_t block = blocks_.size(); block--;) {
      const u32 start = 2 * blocks_[block].begin;
      const auto live_until = [&](u32 number, u32 last) {
        Lifetime& spans = lifetimes_[number];
        if (!spans.empty() && spans.back().first <= last + 1) spans.back().first = start;
        else spans.push_back({start, last});
      };
      for (u32 number : live_at_end[block]) live_until(number, 2 * blocks_[block].end - 1);
      for (u32 at = blocks_[block].end; at-- > blocks_[block].begin;) {
        for_each_register(steps_[at], [&](const Operand& each) {
          Lifetime& spans = lifetimes_[each.where];
          if (!each.is_written) return;
          if (spans.empty() || spans.back().first > 2 * at + 1) spans.push_back({2 * at + 1, 2 * at + 1});
          else if (replaces(steps_[at], each)) spans.back().first = 2 * at + 1;
        });
        for_each_register(steps_[at], [&](const Operand& each) {
          if (!each.is_written) live_until(each.where, 2 * at);
        });
      }
    }
  }

  u32 leader(u32 number) {
    while (leaders_[number] != number) number = leaders_[number] = leaders_[leaders_[number]];
    return number;
  }

  // Makes one register of two that are never live together, which spares the copy between them.
  void coalesce(u32 a, u32 b) {
    const Lifetime &first = lifetimes_[a], &second = lifetimes_[b];
    Lifetime both;
    for (size_t i = 0, j = 0; i < first.size() || j < second.size();) {
      const Span span =
          j == second.size() || (i < first.size() && first[i].last > second[j].last) ? first[i++] : second[j++];
      if (!both.empty() && both.back().first <= span.last) return;
      both.push_back(span);
    }
    lifetimes_[a] = std::move(both), lifetimes_[b].clear();
    leaders_[b] = a;
  }

  // A place is free only after the last step that uses it, so different registers of one step never overlap.
  std::vector<u32> assign(Places& places) const {
    const size_t count = blocks_.back().end;
    std::vector<std::vector<u32>> starting(count), ending(count);
    for (u32 number = 0; number < registers_.size(); ++number) {
      if (lifetimes_[number].empty()) continue;
      starting[lifetimes_[number].back().first / 2].push_back(number);
      ending[lifetimes_[number].front().last / 2].push_back(number);
    }
    std::vector<u32> place_of(registers_.size()), vacant[3];
    for (size_t at = 0; at < count; ++at) {
      for (u32 number : starting[at]) {
        const int size = registers_[number].lane_bytes / 4;
        if (vacant[size].empty()) vacant[size].push_back(places.count[size]++);
        place_of[number] = vacant[size].back();
        vacant[size].pop_back();
      }
      for (u32 number : ending[at]) vacant[registers_[number].lane_bytes / 4].push_back(place_of[number]);
    }
    return place_of;
  }

  std::vector<Step>& steps_;
  const std::vector<Register>& registers_;
  const std::vector<BasicBlock> blocks_;
  std::vector<Lifetime> lifetimes_;
  std::vector<u32> leaders_;
};

}  // namespace

Places allocate_registers(FunctionBuilder& builder) {
  return builder.steps.empty() ? Places() : Allocator(builder).allocate();
}

}  // namespace ptx
