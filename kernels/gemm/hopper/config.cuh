// The problem and the variant, which the planner (hopper.py) passes as macros.
// A is M x K and B is N x K here. When the planner swaps the operands, A is the user's B and D is transposed.
#pragma once
#include <kernelbed/types.cuh>

namespace kb::hopper {

using ElementC = C_TYPE;
using ElementD = D_TYPE;

struct Strides {
  long long row, column, batch;
};

constexpr int kM = SIZE_M, kN = SIZE_N, kK = SIZE_K, kBatch = BATCH;
constexpr double kAlpha = ALPHA, kBeta = BETA;
constexpr int kInputBytes = INPUT_BYTES;
constexpr bool kSparse = SPARSE;
constexpr Strides kStridesC{C_ROW_STRIDE, C_COLUMN_STRIDE, C_BATCH_STRIDE};
constexpr Strides kStridesD{D_ROW_STRIDE, D_COLUMN_STRIDE, D_BATCH_STRIDE};

constexpr int kTileM = TILE_M, kTileN = TILE_N, kTileK = TILE_K, kStages = STAGES;
constexpr int kClusterM = CLUSTER_M, kClusterN = CLUSTER_N;  // blocks that share loads
constexpr unsigned kGroup = GROUP;                           // tile rows that are walked together
constexpr int kSplit = SPLIT_K;
constexpr int kTeams = TEAMS, kTails = TAILS, kTailSteps = TAIL_STEPS;  // of the stream_k schedule
constexpr bool kSplitInCluster = SPLIT_IN_CLUSTER;  // partial sums meet in shared memory, not in a workspace
constexpr bool kPromote = PROMOTE;                  // each step's sum is added to f32 registers
constexpr int kConsumers = CONSUMERS;               // warpgroups that multiply
constexpr int kThreads = THREADS;
constexpr bool kOneTileEach = ONE_TILE_EACH;

constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
constexpr int round_up(int a, int b) { return ceil_div(a, b) * b; }
constexpr int smaller(int a, int b) { return a < b ? a : b; }

constexpr int kWarpgroup = 128;
constexpr int kConsumerThreads = kConsumers * kWarpgroup;
constexpr int kBandRows = 64;                                     // the M of one wgmma
constexpr int kBands = ceil_div(kTileM, kBandRows) / kConsumers;  // of each consumer
constexpr int kFragments = kTileN / 8;                            // of each band: a thread holds 2 x 2 of each
constexpr int kSteps = ceil_div(kK, kTileK);
constexpr int kSharers = kClusterM * kClusterN;
constexpr int kClusterSize = kSharers * (kSplitInCluster ? kSplit : 1);

enum NamedBarrier { kOwnWarpgroup = 1, kAllConsumers = 4, kOwnTurn = 5 };  // "own" ones add the consumer's number

static_assert(kTileM % 8 == 0 && kTileN % 8 == 0 && kTileN <= 256);
static_assert(kBands * kConsumers * kBandRows >= kTileM);
static_assert(kSplit <= kSteps, "every slice of K needs a step");

}  // namespace kb::hopper
