// A convolution's operands, with their own overloads of the GEMM's copies. A term that does not exist is fetched from
// past the tensor's end, so it is zero.
#pragma once
#include "../../gemm/hopper/ptx.cuh"
#include "walk.cuh"

namespace kb::conv {

using hopper::Barrier;
using hopper::Corner;
using hopper::Eviction;
using hopper::SharedAddress;

// An im2col map of an image. A line is one tap's channels at one position of the window.
struct Patches {
  hopper::TensorMap map;

  struct Start {
    int channel, column, row, image;
    unsigned short offset_across, offset_down;
  };

  __device__ static Start start(Corner at) {
    const Term term = term_of(at.batch, at.inner);
    const Position window = position_of(at.outer);
    return {term.channel,
            kAcross.first + int(window.column * kAcross.step),
            kDown.first + int(window.row * kDown.step),
            term.exists ? int(window.image) : kImages,
            static_cast<unsigned short>(term.offset_across),
            static_cast<unsigned short>(term.offset_down)};
  }
};

__device__ inline void prefetch(const Patches& patches) { prefetch(patches.map); }

// Other taps read the same pixels again, so none is evicted early.
__device__ inline void load_box(SharedAddress to, const Patches& patches, Corner corner, Barrier done, Eviction) {
  const Patches::Start at = Patches::start(corner);
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};"
               ::"r"(to), "l"(&patches.map), "r"(at.channel), "r"(at.column), "r"(at.row), "r"(at.image),
                 "r"(done.address), "h"(at.offset_across), "h"(at.offset_down) : "memory");
}

__device__ inline void multicast_box(SharedAddress to, const Patches& patches, Corner corner, Barrier done, Eviction,
                                     unsigned short blocks) {
  const Patches::Start at = Patches::start(corner);
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8}, %9;"
               ::"r"(to), "l"(&patches.map), "r"(at.channel), "r"(at.column), "r"(at.row), "r"(at.image),
                 "r"(done.address), "h"(at.offset_across), "h"(at.offset_down), "h"(blocks) : "memory");
}

// A tiled map whose axes are W's channels, taps and filters. Transposed, as in dgrad, the terms run along the filters.
template <bool Transposed> struct Filters {
  hopper::TensorMap map;

  __device__ static Corner start(Corner at) {
    const Term term = term_of(at.batch, Transposed ? at.outer : at.inner);
    return {Transposed ? at.inner : term.channel, term.exists ? term.tap : kTaps, Transposed ? term.channel : at.outer};
  }
};

template <bool Transposed> __device__ inline void prefetch(const Filters<Transposed>& filters) { prefetch(filters.map); }

template <bool Transposed>
__device__ inline void load_box(SharedAddress to, const Filters<Transposed>& filters, Corner corner, Barrier done,
                                Eviction eviction) {
  load_box(to, filters.map, filters.start(corner), done, eviction);
}

template <bool Transposed>
__device__ inline void multicast_box(SharedAddress to, const Filters<Transposed>& filters, Corner corner, Barrier done,
                                     Eviction eviction, unsigned short blocks) {
  multicast_box(to, filters.map, filters.start(corner), done, eviction, blocks);
}

// The X that a strided dgrad writes: an im2col map of each phase's pixels.
struct Phases {
  hopper::TensorMap maps[kPhaseCount];
};

__device__ inline void prefetch(const Phases& phases) {
  for (const hopper::TensorMap& map : phases.maps) prefetch(map);
}

__device__ inline void store_box(const Phases& phases, Corner corner, SharedAddress from, hopper::Eviction) {
  const Position at = position_of(corner.outer);
  if (at.image < kImages)
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.im2col_no_offs.bulk_group [%0, {%1, %2, %3, %4}], [%5];"
                 ::"l"(&phases.maps[corner.batch]), "r"(corner.inner), "r"(at.column), "r"(at.row), "r"(at.image),
                   "r"(from) : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

}  // namespace kb::conv
