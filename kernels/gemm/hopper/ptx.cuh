// Named wrappers for Hopper's barriers, clusters and bulk copies. Shared memory is addressed by 32-bit offsets.
#pragma once

#include "../prefetch.cuh"

namespace kb::hopper {

using SharedAddress = unsigned;

struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

__device__ inline SharedAddress shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Tells the compiler that a value is the same in every lane, so that it may live in a uniform register.
__device__ inline int warp_uniform(int value) { return __shfl_sync(~0u, value, 0); }

// True in one lane of the warp, always the same one.
__device__ inline bool elect_one() {
  int elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

template <int Registers> __device__ inline void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers> __device__ inline void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Threads> __device__ inline void sync_named(int name) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "n"(Threads) : "memory");
}

template <int Threads> __device__ inline void arrive_named(int name) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "n"(Threads) : "memory");
}

__device__ inline void let_next_launch_start() { asm volatile("griddepcontrol.launch_dependents;"); }
__device__ inline void wait_for_previous_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

__device__ inline void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__device__ inline void cluster_arrive_and_publish() { asm volatile("barrier.cluster.arrive.release;" ::: "memory"); }
__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of another block of the cluster.
template <class T> __device__ inline T* in_block(T* pointer, int rank) {
  T* mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(pointer), "r"(rank));
  return mapped;
}

// Counts from 0 to `last` and round to 0 again.
__device__ inline void count_and_publish(unsigned* counter, unsigned last) {
  asm volatile("red.release.gpu.global.inc.u32 [%0], %1;" ::"l"(counter), "r"(last) : "memory");
}

__device__ inline int load_acquire(const unsigned* counter) {
  int value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}

struct Barrier {
  SharedAddress address;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  __device__ static void publish_inits() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
  __device__ void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  __device__ void arrive_in_block(int rank) const {
    asm volatile("{.reg .b32 r; mapa.shared::cluster.u32 r, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [r];}"
                 ::"r"(address), "r"(rank) : "memory");
  }
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  __device__ void arrive_when_words_land() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  __device__ void wait(unsigned parity) const {
    asm volatile("{.reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN;}"
                 ::"r"(address), "r"(parity) : "memory");
  }
};

__device__ inline void copy_word(SharedAddress to, const void* global) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(global) : "memory");
}
__device__ inline void wait_for_words() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// L2 cache policies, as the createpolicy instruction encodes them.
enum class Eviction : unsigned long long {
  kNormal = 0x1000000000000000,
  kFirst = 0x12F0000000000000,
};

struct Corner {
  int inner, outer, batch;
};

__device__ inline void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

__device__ inline void load_box(SharedAddress to, const TensorMap& map, Corner at, Barrier done, Eviction eviction) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1, {%2, %3, %4}], [%5], %6;"
               ::"r"(to), "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(done.address),
                 "l"((unsigned long long)eviction) : "memory");
}

__device__ inline void prefetch_box(const TensorMap& map, Corner at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];"
               ::"l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.batch) : "memory");
}

// Writes the box, and signals `done`, at the same addresses in every block whose bit is set in `blocks`.
__device__ inline void multicast_box(SharedAddress to, const TensorMap& map, Corner at, Barrier done, Eviction eviction,
                                     unsigned short blocks) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;"
               ::"r"(to), "l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(done.address), "h"(blocks),
                 "l"((unsigned long long)eviction) : "memory");
}

// The same two for a map that weaves a matrix's halves. Its axes are K, 8 lines, the halves, eights and the batch.
__device__ inline void load_woven_box(SharedAddress to, const TensorMap& map, Corner at, Barrier done,
                                      Eviction eviction) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1, {%2, 0, 0, %3, %4}], [%5], %6;"
               ::"r"(to), "l"(&map), "r"(at.inner), "r"(at.outer >> 4), "r"(at.batch), "r"(done.address),
                 "l"((unsigned long long)eviction) : "memory");
}

__device__ inline void multicast_woven_box(SharedAddress to, const TensorMap& map, Corner at, Barrier done,
                                           Eviction eviction, unsigned short blocks) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               ".L2::cache_hint [%0], [%1, {%2, 0, 0, %3, %4}], [%5], %6, %7;"
               ::"r"(to), "l"(&map), "r"(at.inner), "r"(at.outer >> 4), "r"(at.batch), "r"(done.address), "h"(blocks),
                 "l"((unsigned long long)eviction) : "memory");
}

__device__ inline void store_box(const TensorMap& map, Corner at, SharedAddress from, Eviction eviction) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%1, %2, %3}], [%4], %5;"
               "cp.async.bulk.commit_group;"
               ::"l"(&map), "r"(at.inner), "r"(at.outer), "r"(at.batch), "r"(from), "l"((unsigned long long)eviction)
               : "memory");
}

__device__ inline void wait_until_stores_have_read() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }
__device__ inline void publish_shared_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Stores two 8 x 8 matrices of 16-bit values from their fragments. Lanes 0 to 15 each give one line's address.
template <bool Transposed> __device__ inline void store_matrices(SharedAddress line, unsigned upper, unsigned lower) {
  if constexpr (Transposed)
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};"
                 ::"r"(line), "r"(upper), "r"(lower) : "memory");
  else
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};"
                 ::"r"(line), "r"(upper), "r"(lower) : "memory");
}

template <bool Transposed> __device__ inline void load_matrices(SharedAddress line, unsigned& upper, unsigned& lower) {
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(upper), "=r"(lower) : "r"(line) : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(upper), "=r"(lower) : "r"(line) : "memory");
}

__device__ inline unsigned long long pack_words(unsigned low, unsigned high) {
  unsigned long long both;
  asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
  return both;
}

__device__ inline unsigned add_f16_pairs(unsigned a, unsigned b) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

__device__ inline unsigned round_to_bf16_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline unsigned round_to_f16_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

}  // namespace kb::hopper
