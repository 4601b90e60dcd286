// The problem and the variant, which the planner (hopper/plan.py) passes as macros.
// A is M x K and B is N x K here. When the planner swaps the operands, A is the user's B and D is transposed.
#pragma once
#include <kernelbed/activation.cuh>
#include <kernelbed/types.cuh>

namespace kb::hopper {

using ElementC = C_TYPE;
using ElementD = D_TYPE;

struct Strides {
  long long row, column, batch;
};

constexpr int kM = SIZE_M, kN = SIZE_N, kK = SIZE_K, kBatch = BATCH;
constexpr bool kAnyM = ANY_M;  // the user's m, alpha and beta come with each launch; kM or kN is then 0
constexpr bool kHasAlpha = kAnyM || ALPHA != 1, kHasBeta = BETA != 0;
constexpr int kInputBytes = INPUT_BYTES;
constexpr bool kSparse = SPARSE;
constexpr Strides kStridesC{C_ROW_STRIDE, C_COLUMN_STRIDE, C_BATCH_STRIDE};
constexpr Strides kStridesD{D_ROW_STRIDE, D_COLUMN_STRIDE, D_BATCH_STRIDE};

// The user's n runs along the rows if the operands are swapped, and else along the columns. With gating, it holds 8
// of the gate's lines and then the value's 8 by turns, so that each thread has both factors of its part of D.
constexpr bool kSwapped = SWAPPED, kGated = GATED;
constexpr bool kGatedRows = kGated && kSwapped, kGatedColumns = kGated && !kSwapped;
constexpr Activation kActivation = Activation::ACTIVATION;

// The user's m is the other axis. It is ragged if a tile ends where its group or its launch says.
constexpr int kGroups = GROUPS;
constexpr bool kRagged = kGroups || kAnyM, kRaggedRows = kRagged && !kSwapped, kRaggedColumns = kRagged && kSwapped;
// A ragged tile loads only as many of the first count of columns as it needs, and multiplies as many of the second.
constexpr int kLoadStep = LOAD_STEP, kWidthStep = WIDTH_STEP;

constexpr int kTileM = TILE_M, kTileN = TILE_N, kTileK = TILE_K, kStages = STAGES;
constexpr int kClusterM = CLUSTER_M, kClusterN = CLUSTER_N;  // blocks that share loads
constexpr int kSplit = SPLIT_K;
constexpr bool kHasTails = TAILS > 0;               // as the stream_k schedule does
constexpr bool kTailsVary = kHasTails && kRagged;   // from launch to launch
constexpr bool kSplitInCluster = SPLIT_IN_CLUSTER;  // partial sums meet in shared memory, not in a workspace
constexpr bool kPromote = PROMOTE;                  // each step's sum is added to f32 registers
constexpr bool kPromotesAhead = PROMOTES_AHEAD;     // while the next wgmmas run
constexpr bool kStagesC = STAGES_C;                 // C comes through the ring
constexpr int kConsumers = CONSUMERS;               // warpgroups that multiply
constexpr int kThreads = THREADS;
constexpr bool kOneTileEach = ONE_TILE_EACH;
constexpr int kStaggeredSteps = STAGGERED_STEPS;  // the last, which the consumers take one after another
constexpr bool kTakesTurns = TAKES_TURNS;         // two consumers issue their steps strictly by turns
constexpr int kLongTurn = LONG_TURN;              // the steps of a tile's first turn, and of its last

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
__host__ __device__ constexpr int round_up(int a, int b) { return ceil_div(a, b) * b; }
__host__ __device__ constexpr int smaller(int a, int b) { return a < b ? a : b; }

constexpr int kWarpgroup = 128;
constexpr int kConsumerThreads = kConsumers * kWarpgroup;
constexpr int kBandRows = 64;                                     // the M of one wgmma
constexpr int kBands = ceil_div(kTileM, kBandRows) / kConsumers;  // of each consumer
constexpr int kFragments = kTileN / 8;                            // of each band: a thread holds 2 x 2 of each
constexpr int kSteps = ceil_div(kK, kTileK);
constexpr int kSharers = kClusterM * kClusterN;
constexpr int kClusterSize = kSharers * (kSplitInCluster ? kSplit : 1);

// What may differ between the launches of one build. The scheduler explains the counts.
#if ANY_M
struct Call {
  int m;
  unsigned patch_rows, patch_columns, group, whole_patches;
  int teams, tails, tail_steps;
  SCALE_TYPE alpha, beta;
};
#else
struct Call {
  static constexpr int m = kSwapped ? kN : kM, teams = TEAMS, tails = TAILS, tail_steps = TAIL_STEPS;
  static constexpr unsigned patch_rows = ceil_div(kM, kTileM * kClusterM);
  static constexpr unsigned patch_columns = ceil_div(kN, kTileN * kClusterN);
  static constexpr unsigned group = GROUP, whole_patches = patch_rows * patch_columns * kBatch / teams * teams;
  static constexpr SCALE_TYPE alpha = SCALE_TYPE(ALPHA), beta = SCALE_TYPE(BETA);
};
#endif

extern __shared__ __align__(1024) char shared_memory[];

struct Tile {
  int row, column;
  int batch;  // or group
  int end;    // of the ragged axis

  __device__ int end_row() const { return kRaggedRows ? end : kM; }
  __device__ int end_column() const { return kRaggedColumns ? end : kN; }
  __device__ int width() const { return kWidthStep < kTileN ? round_up(end - column, kWidthStep) : kTileN; }
};

// Where the rows of C and D lie. A convolution may scatter them, and leave some out.
struct RowsInOrder {
  static constexpr bool kScattered = false;
};
template <class Order = ROWS> __device__ __forceinline__ bool has_row(int batch, int row) {
  if constexpr (Order::kScattered) return Order::exists(batch, row);
  else return true;
}

// From a row or column of the sums to the one that it is in the user's tensors.
template <bool Gated, int Size> __device__ inline int unweave(unsigned line) {
  return Gated ? line / 16 * 8 + line % 8 + line / 8 % 2 * (Size / 2) : line;
}
__device__ inline int source_row(int row) { return unweave<kGatedRows, kM>(row); }
__device__ inline int source_column(int column) { return unweave<kGatedColumns, kN>(column); }

// Where a thread's values lie in the first fragment of a band: this pair, and the one 8 rows below.
__device__ inline int fragment_row(int thread) { return thread % kWarpgroup / 32 * 16 + thread % 32 / 4; }
__device__ inline int fragment_column(int thread) { return thread % 4 * 2; }

enum NamedBarrier { kOwnWarpgroup = 1, kAllConsumers = 4, kOwnTurn = 5 };  // "own" ones add the consumer's number

static_assert(kTileM % 8 == 0 && kTileN % 8 == 0 && kTileN <= 256);
static_assert(kBands * kConsumers * kBandRows >= kTileM);
static_assert(!kGroups || (kSplit == 1 && (kSwapped ? kClusterN : kClusterM) == 1));
static_assert(kSplit <= kSteps, "every slice of K needs a step");

}  // namespace kb::hopper
