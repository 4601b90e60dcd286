// Orders a function's blocks so that running the lanes that are furthest behind reconverges a warp as early as a GPU
// does: a block comes after all that lead to it, a loop is in one piece, and its last block alone goes back.
#include "flow.h"

namespace ptx {
namespace {

class Ordering {
 public:
  explicit Ordering(std::vector<BasicBlock> all) : blocks(std::move(all)), marks_(blocks.size()) { arrange({0}, 0); }

  std::vector<BasicBlock> blocks;
  std::vector<int> order;

 private:
  struct Mark {
    int region = 0, number = 0, lowest = 0;
    bool is_on_stack = false;
  };
  using Component = std::vector<int>;  // its head is last

  // Appends the blocks of a region that the roots reach.
  void arrange(const std::vector<int>& roots, int region) {
    std::vector<Component> components;
    for (int root : roots) visit(root, region, components);
    for (size_t index = components.size(); index--;) {
      const Component& members = components[index];
      const int head = members.back();
      order.push_back(head);
      if (members.size() == 1) continue;
      const int inner = ++regions_;
      for (int member : members) marks_[member] = {member == head ? -1 : inner};
      const size_t first = order.size();
      arrange({blocks[head].taken, blocks[head].following}, inner);
      close_loop(first - 1);
    }
  }

  // Tarjan's algorithm, which finds the components last to first.
  void visit(int block, int region, std::vector<Component>& components) {
    if (block < 0 || marks_[block].region != region || marks_[block].number) return;
    marks_[block] = {region, ++visits_, visits_, true};
    stack_.push_back(block);
    for (int next : {blocks[block].taken, blocks[block].following}) {
      visit(next, region, components);
      if (next >= 0 && marks_[next].is_on_stack)
        marks_[block].lowest = lesser(marks_[block].lowest, marks_[next].lowest);
    }
    if (marks_[block].lowest != marks_[block].number) return;
    for (components.emplace_back(); marks_[block].is_on_stack; stack_.pop_back()) {
      components.back().push_back(stack_.back());
      marks_[stack_.back()].is_on_stack = false;
    }
  }

  void close_loop(size_t first) {
    const int head = order[first], latch = blocks.size();
    bool is_needed = false;
    for (size_t at = first; at + 1 < order.size(); ++at)
      is_needed |= blocks[order[at]].taken == head || blocks[order[at]].following == head;
    if (!is_needed) return;
    for (size_t at = first; at < order.size(); ++at)
      for (int* next : {&blocks[order[at]].taken, &blocks[order[at]].following})
        if (*next == head) *next = latch;
    blocks.push_back({0, 0, -1, head});
    marks_.push_back({-1});
    order.push_back(latch);
  }

  std::vector<Mark> marks_;
  std::vector<int> stack_;
  int visits_ = 0, regions_ = 0;
};

}  // namespace

void order_for_reconvergence(FunctionBuilder& builder) {
  if (builder.steps.empty()) return;
  const Ordering ordering(basic_blocks(builder));
  std::vector<Step> steps;
  u32 origin = 0;
  for (size_t at = 0; at < ordering.order.size(); ++at) {
    const BasicBlock& block = ordering.blocks[ordering.order[at]];
    const int next = at + 1 < ordering.order.size() ? ordering.order[at + 1] : -1;
    steps.push_back({.label = ordering.order[at]});
    for (size_t index = block.begin; index < block.end; ++index)
      if (builder.steps[index].run) origin = steps.emplace_back(std::move(builder.steps[index])).origin;
    if (block.taken >= 0) steps.back().label = block.taken;
    if (block.taken >= 0 && block.taken == next && block.following < 0) steps.pop_back();
    if (block.following >= 0 && block.following != next)
      steps.push_back({.run = jump, .label = block.following, .falls_through = false, .origin = origin});
  }
  builder.steps = std::move(steps);
  builder.labels = ordering.blocks.size();
}

}  // namespace ptx
