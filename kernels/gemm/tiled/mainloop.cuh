// One threadblock's sum over k, through a ring of shared-memory stages. Two stages are plain double buffering.
#pragma once

#include "tile_loader.cuh"

namespace kb::tiled {

extern __shared__ __align__(128) unsigned char tiled_shared[];

// A dense A has no metadata.
template <class Tile, int kThreads>
struct TileLoader<Tile, Absent, kThreads> {
  __device__ TileLoader(Absent, int, int, int, int, int) {}
  template <int kParts>
  __device__ void start(Tile&, AsyncCopies&, int) {}
  __device__ void finish(Tile&) {}
};

// ScaleA and ScaleB are those that change along k, and so cannot wait for the epilogue.
template <class Warp_, int kStages, int kSharedBytes, class ScaleA, class ScaleB, class Grouping>
class Mainloop {
 public:
  using Warp = Warp_;
  using Block = typename Warp::Block;

  static constexpr int kWarpsM = Block::kM / Warp::kM, kWarpsN = Block::kN / Warp::kN;
  static constexpr int kSlices = Block::kK / Warp::kK;
  static constexpr int kThreads = 32 * kWarpsM * kWarpsN * kSlices;

  struct Operands {
    Extents extents;
    typename Warp::A a;
    typename Warp::B b;
    typename Warp::E e;
    ScaleA a_scale;
    ScaleB b_scale;
    Grouping groups;
  };

  // Where a block's or a warp's sums belong.
  struct Position : Part {
    int row, column, slice;
  };

  // Sums one of `splits` stretches of k, which are whole numbers of tiles.
  static __device__ Position run(const Operands& operands, Position block, unsigned split, unsigned splits,
                                 Warp& warp) {
    Stage* const stages = reinterpret_cast<Stage*>(tiled_shared);

    const Position within = place_warp();
    const Position own{block, block.row + within.row, block.column + within.column, within.slice};
    const unsigned k = operands.extents.k, tiles = (k + Block::kK - 1) / Block::kK;
    const auto start = [&](unsigned part) { return (tiles / splits * part + min(part, tiles % splits)) * Block::kK; };
    const int first_k = start(split), end_k = min(start(split + 1), k);
    Loaders loaders(operands, block, first_k, end_k);
    AsyncCopies copies;
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) {
      loaders.template start<1>(stages[stage], copies, 0);
      loaders.finish(stages[stage], copies);
    }
    loaders.template wait<kStages - 2>(copies);
    __syncthreads();

    const auto fragments_of = [&](Stage& stage, int step) {
      return Warp::load(stage, within.row, within.column, within.slice * Warp::kK, step);
    };
    Warp unscaled;  // the sums since scales were last applied
    int reading = 0, writing = kStages - 1;
    auto fragments = fragments_of(stages[reading], 0);
#pragma unroll 1
    for (int k_left = end_k - first_k; k_left > 0; k_left -= Block::kK) {
#pragma unroll
      for (int step = 0; step < Warp::kSteps; ++step) {
        if (step < kParts) loaders.template start<kParts>(stages[writing], copies, step);
        if (step == Warp::kSteps - 1) {  // this stage's last fragments are in registers, so turn the ring
          loaders.finish(stages[writing], copies);
          loaders.template wait<kStages - 2>(copies);
          __syncthreads();
          writing = reading;
          reading = reading + 1 == kStages ? 0 : reading + 1;
        }
        const auto next = fragments_of(stages[reading], (step + 1) % Warp::kSteps);
        (kScaled ? unscaled : warp).multiply(fragments);
        fragments = next;
      }
      warp.end_turn();
      if constexpr (kScaled) {
        const int tile_k = end_k - k_left;
        if ((tile_k + Block::kK) % kScaleBlock == 0 || k_left <= Block::kK)
          warp.take_scaled(unscaled, [&](int row, int column) { return scale(operands, own, row, column, tile_k); });
      }
    }
    loaders.template wait<0>(copies);
    return own;
  }

  // Blocks go down bands of a few tile rows, so that those which run together share operands in the L2.
  // With groups, the grid has as many rows of tiles as any offsets could need, and a spare block has no rows.
  static __device__ Position place_block(const Operands& operands) {
    constexpr unsigned kBand = 8;
    const Extents extents = operands.extents;
    const unsigned columns = (extents.n + Block::kN - 1) / Block::kN;
    const unsigned rows = is_given<Grouping> ? gridDim.x / columns : (extents.m + Block::kM - 1) / Block::kM;
    if (!is_given<Grouping> && rows == 1 && blockIdx.x < columns)  // in a short kernel, the divisions below would show
      return {{0, 0, extents.m}, 0, int(blockIdx.x) * Block::kN, 0};
    const int batch = blockIdx.x / (rows * columns);
    const unsigned tile = blockIdx.x % (rows * columns);
    const unsigned first_row = tile / (kBand * columns) * kBand, in_band = tile % (kBand * columns);
    const unsigned height = rows - first_row < kBand ? rows - first_row : kBand;
    const int tile_row = first_row + in_band % height;
    int row = tile_row * Block::kM;
    Part part{batch, batch, extents.m};
    if constexpr (is_given<Grouping>) part = operands.groups.find_tile(tile_row, Block::kM, extents.m, row);
    return {part, row, int(in_band / height) * Block::kN, 0};
  }

  static __device__ Position place_warp() {
    const int warp = threadIdx.x / 32;
    return {{}, warp % kWarpsM * Warp::kM, warp / kWarpsM % kWarpsN * Warp::kN,
            kSlices > 1 ? warp / (kWarpsM * kWarpsN) : 0};
  }

 private:
  using Stage = typename Warp::Stage;

  static_assert(kStages >= 2 && kStages * sizeof(Stage) == kSharedBytes);
  static_assert(Block::kM % Warp::kM == 0 && Block::kN % Warp::kN == 0 && Block::kK % Warp::kK == 0);

  static constexpr bool kScaled = is_given<ScaleA> || is_given<ScaleB>;
  static constexpr int kScaleBlock = 128;
  static_assert(!kScaled || kScaleBlock % Block::kK == 0);

  // `row` and `column` are within the warp's share, which may hang over the edge.
  static __device__ float scale(const Operands& from, Position at, int row, int column, int k) {
    float product = 1;
    if constexpr (is_given<ScaleA>)
      product *= from.a_scale.template at<float>(at.batch, min(at.row + row, at.end_row - 1), k);
    if constexpr (is_given<ScaleB>)
      product *= from.b_scale.template at<float>(at.group, k, min(at.column + column, from.extents.n - 1));
    return product;
  }

  // With a stage to spare, copies are spread between the multiplications.
  static constexpr int kParts = kStages > 2 && Warp::kSteps > 1 ? Warp::kSteps - 1 : 1;

  struct Loaders {
    TileLoader<decltype(Stage::a), typename Warp::A, kThreads> a;
    TileLoader<decltype(Stage::b), typename Warp::B, kThreads> b;
    TileLoader<typename Stage::Metadata, typename Warp::E, kThreads> e;
    static constexpr bool kAsync = decltype(a)::kAsync || decltype(b)::kAsync;

    __device__ Loaders(const Operands& from, Position at, int first_k, int end_k)
        : a(from.a, at.batch, at.row, at.end_row, first_k / Warp::kCompression, end_k / Warp::kCompression),
          b(from.b, at.group, at.column, from.extents.n, first_k, end_k),
          e(from.e, at.batch, at.row, from.extents.m, first_k / 16, end_k / 16) {}

    template <int kParts>
    __device__ void start(Stage& stage, AsyncCopies& copies, int part) {
      a.template start<kParts>(stage.a, copies, part);
      b.template start<kParts>(stage.b, copies, part);
      e.template start<kParts>(stage, copies, part);
    }

    __device__ void finish(Stage& stage, AsyncCopies& copies) {
      a.finish(stage.a);
      b.finish(stage.b);
      e.finish(stage);
      if constexpr (kAsync) copies.commit();
    }

    template <int kPending>
    __device__ void wait(AsyncCopies& copies) {
      if constexpr (kAsync) copies.wait<kPending>();
    }
  };
};

}  // namespace kb::tiled
