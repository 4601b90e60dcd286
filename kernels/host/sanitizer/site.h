// What a statement of PTX means for the order of memory, as its opcode says.
#pragma once

#include "../core/program.h"

namespace ptx {

struct Site {
  // Who makes its accesses: the thread, one of the thread's three queues, or a copy that ends on an mbarrier.
  enum Agent : u8 { thread, copies, bulk_stores, wgmmas, delivery };
  enum Strength : u8 { plain, is_volatile, atomic };
  enum Fence : u8 { of_memory, of_async_proxy, of_launches, of_nothing };
  // Only bar.warp.sync orders memory in a warp. But a lane has what it read before any warp operation.
  enum Meeting : u8 { none, orders_reads, orders_all };

  Site(const Program& program, const Origin& origin);
  std::string where() const { return program->describe(source_line); }
  bool is_async() const { return agent != thread; }

  const Program* program;
  int source_line;
  Agent agent;
  Strength strength;
  Fence fence;
  Meeting meeting;
  bool is_store;       // st, whose values are in its operands
  bool adds;           // an atomic that counts or sums
  bool is_narrow;      // its scope is the block or the cluster
  bool releases;       // an access that is a fence too
  bool drops_cache;    // a fence or an acquiring access, of the device's scope
  bool is_cached;      // a plain load that the L1 may serve
  bool is_relaxed;     // an arrival that is none
  bool frees_sources;  // a wait that leaves the writes in flight
  bool is_of_matrix;   // an access that the warp makes as one
  bool is_mbarrier_init, is_shuffle, is_wgmma, is_parameter;
  u32 cost;  // in instructions
};

}  // namespace ptx
