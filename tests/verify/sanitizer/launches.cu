#include "common.cuh"

KERNEL(stage) {
  asm volatile("griddepcontrol.launch_dependents;");
  w[I] = x[I];
}

KERNEL(stage_all_but_the_last) {
  if (I < 511) w[I] = x[I];
}

KERNEL(collect) { y[THEIRS(300)] = w[THEIRS(300)]; }

KERNEL(collect_the_greater) { y[I] = fmaxf(x[I], w[I]); }

KERNEL(wait_and_collect) {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  y[THEIRS(300)] = w[THEIRS(300)];
}

KERNEL(copy_with_a_race_in_one_block) {
  __shared__ float s[128];
  s[T] = x[THEIRS(1)];
  if (blockIdx.x != flags[0]) __syncwarp();
  y[I] = s[PARTNER(1)];
}
