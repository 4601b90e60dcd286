#include "common.cuh"

#define ASM(...) asm volatile(__VA_ARGS__ : "memory")

__device__ unsigned at(const void* shared) { return __cvta_generic_to_shared(shared); }
__device__ void copy(float* to, const float* from) {
  ASM("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" ::"r"(at(to)), "l"(from));
}
template <int Left> __device__ void wait() { ASM("cp.async.wait_group %0;" ::"n"(Left)); }

KERNEL(right_wait_and_then_a_barrier) {
  __shared__ float s[2][128];
  copy(&s[0][T], x + THEIRS(64)), copy(&s[1][T], x + I);
  wait<1>();
  __syncthreads();
  y[I] = s[0][PARTNER(64)];
  wait<0>();
  w[I] = s[1][T];
}

KERNEL(race_barrier_and_then_a_wait) {
  __shared__ float s[128];
  copy(s + T, x + THEIRS(1));  // !
  __syncthreads();
  wait<0>();
  y[I] = s[PARTNER(1)];  // !
}

KERNEL(race_wait_for_too_few_groups) {
  __shared__ float s[2][128];
  copy(&s[0][T], x + I);
  copy(&s[1][T], x + I);  // !
  wait<1>();
  y[I] = s[0][T], w[I] = s[1][T];  // !
}

KERNEL(race_copy_over_what_is_being_read) {
  __shared__ float s[128];
  s[T] = x[THEIRS(64)];
  __syncthreads();
  y[I] = s[PARTNER(64)];  // !
  copy(s + T, x + I);     // !
  wait<0>();
}

KERNEL(right_two_threads_copy_the_same_element) {
  __shared__ float s[64];
  copy(s + T % 64, x + T % 64);
  wait<0>();
  __syncthreads();
  y[I] = x[I], w[I] = s[T / 2];
}

struct Mbarrier {
  unsigned long long state;

  __device__ void init(int count) { ASM("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at(this)), "r"(count)); }
  __device__ void arrive() { ASM("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at(this))); }
  __device__ void wait(int parity) {
    ASM("{.reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra AGAIN;}" ::"r"(at(this)), "r"(parity));
  }
  __device__ void load(float* to, const float* from) {
    ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%2], 512;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 512, [%2];" ::"r"(at(to)),
        "l"(from), "r"(at(this)));
  }
};

KERNEL(right_stage_is_released_before_it_is_filled_again) {
  __shared__ alignas(16) float s[128];
  __shared__ Mbarrier full, empty;
  if (T == 0) full.init(1), empty.init(128);
  __syncthreads();
  for (int turn = 0; turn < 2; ++turn) {
    if (T == 0) empty.wait(turn ^ 1), full.load(s, x + I);
    full.wait(turn);
    (turn ? y : w)[I] = s[T];
    empty.arrive();
  }
}

KERNEL(race_stage_is_released_by_too_few) {
  __shared__ alignas(16) float s[128];
  __shared__ Mbarrier full[2], empty;
  if (T == 0) full[0].init(1), full[1].init(1), empty.init(96);
  __syncthreads();
  for (int turn = 0; turn < 2; ++turn) {
    if (T == 0) empty.wait(turn ^ 1), full[turn].load(s, x + I);  // !
    full[turn].wait(0);
    (turn ? y : w)[I] = s[T];  // !
    if (T < 96 && !turn) empty.arrive();
  }
}

KERNEL(race_wait_for_the_wrong_phase) {
  __shared__ alignas(16) float s[128];
  __shared__ Mbarrier full;
  if (T == 0) full.init(1), full.load(s, x + I);  // !
  __syncthreads();
  full.wait(1);
  w[I] = s[T];  // !
  full.wait(0);
  y[I] = x[I];
}

__device__ void store(float* to, const float* from) {
  ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512; cp.async.bulk.commit_group;" ::"l"(to), "r"(at(from)));
}
__device__ void wait_until_read() { ASM("cp.async.bulk.wait_group.read 0;" ::); }
__device__ void fence_proxy() { ASM("fence.proxy.async;" ::); }

KERNEL(right_source_is_reused_once_it_is_read) {
  __shared__ alignas(16) float s[128];
  s[T] = x[I], fence_proxy();
  __syncthreads();
  if (T == 0) store(y + I, s), wait_until_read();
  __syncthreads();
  s[T] = 0;
}

KERNEL(race_source_is_reused_by_threads_that_did_not_wait) {
  __shared__ alignas(16) float s[128];
  s[T] = x[I], fence_proxy();
  __syncthreads();
  if (T == 0) store(y + I, s);  // !
  wait_until_read();
  s[T] = 0;  // !
}

KERNEL(race_destination_is_read_when_only_the_source_was) {
  __shared__ alignas(16) float s[128];
  s[T] = x[I], fence_proxy();
  __syncthreads();
  if (T == 0) store(y + I, s), wait_until_read();  // !
  __syncthreads();
  w[I] = y[I];  // !
}

KERNEL(warned_no_proxy_fence) {
  __shared__ alignas(16) float s[128];
  s[T] = x[I];  // !
  __syncthreads();
  if (T == 0) store(y + I, s), wait_until_read();  // !
}

__device__ float* in_neighbour(float* shared) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(blockIdx.x % 2 ^ 1));
  return shared;
}

KERNEL(__cluster_dims__(2) right_cluster_barrier) {
  __shared__ float s[128];
  s[T] = x[THEIRS(128)];
  ASM("barrier.cluster.arrive; barrier.cluster.wait;" ::);
  y[I] = in_neighbour(s)[T];
  ASM("barrier.cluster.arrive; barrier.cluster.wait;" ::);
}

KERNEL(__cluster_dims__(2) race_relaxed_cluster_barrier) {
  __shared__ float s[128];
  s[T] = x[THEIRS(128)];  // !
  ASM("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::);
  y[I] = in_neighbour(s)[T];  // !
  ASM("barrier.cluster.arrive; barrier.cluster.wait;" ::);
}

KERNEL(warned_no_syncwarp_after_stmatrix) {
  __shared__ alignas(16) float s[128];
  const unsigned row = at(s + T / 32 * 32 + T % 8 * 4), pair = __float_as_uint(x[I]);
  ASM("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(row), "r"(pair));  // !
  y[I] = s[T];  // !
}

KERNEL(__cluster_dims__(4) race_neighbour_may_have_exited) {
  __shared__ float s[128];
  s[T] = y[I] = x[I];
  ASM("barrier.cluster.arrive; barrier.cluster.wait;" ::);
  if (blockIdx.x == 3 && T == 127) w[I] = in_neighbour(s)[T];  // !
}
