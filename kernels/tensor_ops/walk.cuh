// How threads share one tensor, or two of one shape, of any layout and rank. pipeline/tensor_ops/walk.py plans it.
#pragma once

#include <kernelbed/for_each.cuh>

namespace kb {

constexpr int kMaxAxes = 17;

struct WalkAxis {
  Index items;  // work items along this axis: its length, or its number of runs
  Index start, length;
  Index step;  // of the logical index
  Index stride[2], group[2];

  __device__ Index offset(int tensor, Index position) const {
    if (group[tensor] == 1) return position * stride[tensor];
    return position / group[tensor] * stride[tensor] + position % group[tensor];
  }

  __device__ bool is_dense(int tensor) const { return stride[tensor] == 1 && group[tensor] == 1; }
};

// The line that holds a work item: where its position 0 is, and which of its runs is meant.
struct Line {
  Index run = 0;
  Index index = 0;
  Index offset[2] = {0, 0};
};

// A work item is a run of neighbours along one axis.
struct Walk {
  Index items;
  int rank, run_axis;
  WalkAxis along;           // axes[run_axis]
  WalkAxis axes[kMaxAxes];  // fastest first

  __device__ Line locate(Index item) const {
    Line line;
    if (rank == 1) {
      line.run = item;
      return line;
    }
#pragma unroll 1
    for (int a = 0; a < rank; ++a) {
      const Index rest = a + 1 < rank ? Index(u64(item) / u64(axes[a].items)) : 0;
      const Index position = item - rest * axes[a].items;
      item = rest;
      if (a == run_axis) {
        line.run = position;
      } else {
        line.index += (axes[a].start + position) * axes[a].step;
        line.offset[0] += axes[a].offset(0, axes[a].start + position);
        line.offset[1] += axes[a].offset(1, axes[a].start + position);
      }
    }
    return line;
  }
};

}  // namespace kb
