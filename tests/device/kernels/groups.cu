#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

__global__ void groups(int* out, int* ranks) {
  cg::grid_group grid = cg::this_grid();
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
  const int rank = grid.thread_rank();
  int* mine = out + 5 * rank;
  mine[0] = cg::reduce(tile, rank, cg::plus<int>());
  mine[1] = cg::exclusive_scan(tile, 2);
  mine[2] = tile.meta_group_rank() * 100 + tile.ballot(tile.thread_rank() < 3);
  mine[3] = cg::binary_partition(cg::tiled_partition<32>(block), rank % 4 == 0).size();
  ranks[rank] = rank;
  grid.sync();
  mine[4] = ranks[grid.size() - 1 - rank];
}
