// What the sanitizer remembers of each piece of memory. It takes room only where a kernel has been.
#pragma once

#include "ordering.h"

namespace ptx {

struct Mark {
  u32 stamp = 0;  // none
  Mask lanes = 0;
};

struct Cell {
  Mark write;     // the last plain one. It has no lanes if unordered threads agree on the value.
                  // In memory that was never written, a first strong one is kept here too, with no lanes.
  Mark strong;    // the last volatile or atomic write since
  Mark reads[2];  // of different warps if there were any; and writes that changed nothing
  Clock flag;

  bool is_written() const { return write.stamp | strong.stamp; }
};

class Shadow {
 public:
  static constexpr u32 kPageBytes = 256, kChunkBytes = 16384, kLargestCell = 16, kSectorBytes = 32;

  // Its cells are as large as all its accesses so far allow.
  struct Page {
    std::vector<Cell> cells;
    u32 shift = 0;
    u32 cached[kPageBytes / kSectorBytes] = {};  // the stamp of the launch's first load of each sector into an L1

    // `grain` divides an access's offset and size. Returns how many cells were made.
    u64 refine(u32 grain) {
      if (!cells.empty() && grain >> shift) return 0;
      const u32 finer = __builtin_ctz(grain);
      std::vector<Cell> split(kPageBytes >> finer);
      for (size_t at = 0; at < split.size() && !cells.empty(); ++at) split[at] = cells[at >> (shift - finer)];
      cells = std::move(split), shift = finer;
      return cells.size();
    }
  };

  explicit Shadow(u64 bytes) : chunks_(round_up(bytes, kChunkBytes) / kChunkBytes) {}

  Page& page_at(u64 offset) {
    std::unique_ptr<Chunk>& chunk = chunks_[offset / kChunkBytes];
    if (!chunk) chunk = std::make_unique<Chunk>();
    return (*chunk)[offset % kChunkBytes / kPageBytes];
  }

  // Calls visit(offset, bytes) for each cell that was written.
  template <class Visit>
  void for_each_written(Visit visit) const {
    for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
      for (u64 offset = 0; chunks_[chunk] && offset < kChunkBytes; offset += kPageBytes) {
        const Page& page = (*chunks_[chunk])[offset / kPageBytes];
        for (size_t at = 0; at < page.cells.size(); ++at)
          if (page.cells[at].is_written()) visit(chunk * kChunkBytes + offset + (at << page.shift), 1u << page.shift);
      }
    }
  }

 private:
  using Chunk = std::array<Page, kChunkBytes / kPageBytes>;

  std::vector<std::unique_ptr<Chunk>> chunks_;
};

}  // namespace ptx
