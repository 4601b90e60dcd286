// What bulk and tensor copies share: a list of pieces, and the two ways in which it completes.
#pragma once

#include <optional>

#include "atomic.h"
#include "commit_groups.h"

namespace ptx {

constexpr u32 kGrain = 16;  // of their sizes and addresses

struct Transfer {
  struct Piece {
    u64 to;  // from `base`
    const u8* from;
    u32 bytes;
  };

  void read();  // frees the source
  void land();

  std::vector<Piece> pieces;
  std::optional<Reduction> reduction = {};
  u64 base = 0;
  std::vector<u8> kept = {};  // the source, once it has been read
};

// A copy to shared memory, which completes on an mbarrier.
struct Delivery {
  enum OperandIndex { kDestination, kMbarrier, kBlocks, kOperandCount };

  // Gives those operands. `blocks` is the place of the multicast mask among the statement's, if there is one.
  static Operands decode(Decoder& d, int mbarrier, int blocks);
  // The pieces lie within `span` bytes of the destination, which holds poison until they land.
  static void send(Warp& warp, const Instruction& in, int lane, const Transfer& transfer, u32 span, u32 alignment);
};

// Copies to global memory complete in groups.
using BulkGroups = CommitGroups<Transfer>;

}  // namespace ptx
