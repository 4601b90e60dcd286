// A function's steps as basic blocks.
#pragma once

#include "builder.h"

namespace ptx {

struct BasicBlock {
  size_t begin, end;
  int taken = -1, following = -1;  // its successors
};

inline std::vector<BasicBlock> basic_blocks(const FunctionBuilder& builder) {
  const std::vector<Step>& steps = builder.steps;
  std::vector<BasicBlock> blocks;
  std::vector<int> of_label(builder.labels);
  const auto ends_block = [](const Step& step) { return step.run && (step.label >= 0 || !step.falls_through); };
  for (size_t at = 0; at < steps.size(); ++at) {
    if (!at || ends_block(steps[at - 1]) || (!steps[at].run && steps[at - 1].run)) blocks.push_back({at, at});
    if (!steps[at].run) of_label[steps[at].label] = blocks.size() - 1;
    ++blocks.back().end;
  }
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Step& last = steps[blocks[index].end - 1];
    if (last.run && last.label >= 0) blocks[index].taken = of_label[last.label];
    if (last.falls_through && index + 1 < blocks.size()) blocks[index].following = index + 1;
  }
  return blocks;
}

}  // namespace ptx
