// D = activation(alpha * A @ B + beta * C + bias) on Hopper. Loaders fill a ring of stages by TMA, and one to three
// consumer warpgroups multiply them with wgmma. docs/gemm.md describes the variants.
#include "epilogue.cuh"
#include "loads.cuh"
#include "split_k.cuh"

namespace kb::hopper {

// With more than one consumer, a large tile needs the loaders' warpgroup to hand over its registers.
constexpr bool kMovesRegisters = kThreads % kWarpgroup == 0;
constexpr int kLoaderRegisters = LOADER_REGISTERS, kConsumerRegisters = CONSUMER_REGISTERS;

template <class Epilogue>
__device__ __forceinline__ void consume(const Call& call, int consumer, Epilogue epilogue, Fragment* partials,
                                        unsigned* counters) {
  Ring ring;
  Scheduler scheduler(call);
  if (!scheduler.has_job()) return;
  Accumulator sums(consumer);
  if constexpr (kSplit > 1) {
    const Choose<kSplitInCluster, ClusterExchange, WorkspaceExchange> exchange(partials, counters);
    epilogue.prepare(sums, scheduler.tile());
    sums.sum_tile(ring, scheduler, [](int) {});
    add_slices(sums, exchange);
    epilogue.take(sums, scheduler.tile());
    exchange.leave();
  } else {
    const Tails tails{partials, counters};
    do {
      if (!scheduler.is_helping()) epilogue.prepare(sums, scheduler.tile());
      sums.sum_tile(ring, scheduler, [&](int turn) { epilogue.make_progress(turn); });
      if (scheduler.is_helping()) {
        tails.hand_over(sums, scheduler);
      } else {
        if (scheduler.is_helped()) tails.collect(sums, scheduler);
#if STAGES_C
        StagedC<BOX_COLUMNS>::add(sums, ring, call, consumer);
#endif
        epilogue.take(sums, scheduler.tile());
      }
    } while (scheduler.advance());
  }
  epilogue.finish();
}

// A map is a TensorMap, or a convolution's type with its own overloads of the copies in ptx.cuh.
__global__ void __launch_bounds__(kThreads, 1)
gemm(const __grid_constant__ A_MAP a, const __grid_constant__ B_MAP b,
#if SPARSE
     const __grid_constant__ TensorMap e,
#endif
#if BOX_COLUMNS && !RUN_BYTES
     const __grid_constant__ D_MAP d_map,
#endif
#if STAGES_C
     const __grid_constant__ TensorMap c_map,
#endif
#if ANY_M
     const __grid_constant__ Call call,
#endif
     const ElementC* c, ElementD* d, void* workspace, unsigned* counters, const Vectors vectors, const int* offsets) {
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
  __trap();  // nvcc compiles an exported file for plain sm_90 too
#else
#if !ANY_M
  const Call call{};
#endif
#if !SPARSE
  const auto& e = reinterpret_cast<const TensorMap&>(a);  // never read
#endif
#if !BOX_COLUMNS || RUN_BYTES
  const auto& d_map = reinterpret_cast<const D_MAP&>(a);  // never read
#endif
#if !STAGES_C
  const auto& c_map = reinterpret_cast<const TensorMap&>(a);  // never read
#endif
  const int warp = warp_uniform(threadIdx.x / 32), loader = warp - kConsumerThreads / 32;
  if (warp == 2 && elect_one()) {
    prefetch(a), prefetch(b);
    if constexpr (kSparse) prefetch(e);
    if constexpr (BOX_COLUMNS && !RUN_BYTES) prefetch(d_map);
    if constexpr (kStagesC) prefetch(c_map);
#if A_PREFETCHED
    OperandA::prefetch_whole(a, kSwapped ? kM : call.m);
#elif B_PREFETCHED
    OperandB::prefetch_whole(b, kSwapped ? call.m : kN);
#endif
  }
  if (kGroups > 0 && warp == 3) GroupTable::fill(offsets, call.m);
  Ring::init(warp);

  if (loader >= 0) {
    if constexpr (kMovesRegisters) shrink_registers<kLoaderRegisters>();
    if (loader == 0 && elect_one()) load_a(call, a, e, c_map);
    if (loader == 1 && elect_one()) load_b(call, b);
    if (kBlockScaled && loader == 2) load_scales(call, vectors);
  } else {
    if constexpr (kMovesRegisters) grow_registers<kConsumerRegisters>();
    const int consumer = kConsumers > 1 ? warp / 4 : 0;
    const Output output(call, c, d, vectors);
    Fragment* partials = static_cast<Fragment*>(workspace);
#if BOX_COLUMNS
    using Epilogue = BoxedEpilogue<BOX_COLUMNS, HELD_BOXES, RUN_BYTES>;
    consume(call, consumer, Epilogue(output, d_map, consumer), partials, counters);
#else
    consume(call, consumer, DirectEpilogue(output), partials, counters);
#endif
  }
#endif
}

}  // namespace kb::hopper
