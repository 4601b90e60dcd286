// mma.cuh on the host device: lanes exchange their fragments, and each works out its own part.
#pragma once

namespace kb {

template <class A, class B, class Accumulator, int M, int K, Product kProduct, bool Sparse>
struct Mma : MmaShape<A, Accumulator, M, K, Sparse> {
  using Shape = MmaShape<A, Accumulator, M, K, Sparse>;
  using typename Shape::Register;
  using typename Shape::Word;

  static __device__ __noinline__ void multiply_add(Register* sums, const Word* a, const Word* b, u32 metadata = 0) {
    Lane own, lanes[32];
    __builtin_memcpy(own.a, a, sizeof own.a);
    __builtin_memcpy(own.b, b, sizeof own.b);
    own.metadata = metadata;
    host::warp_gather(&own, sizeof own, lanes);

    Accumulator results[Shape::kSums];
    for (int i = 0; i < Shape::kSums; ++i) {
      const int row = host::lane() / 4 + i / 2 * 8, column = host::lane() % 4 * 2 + i % 2;
      results[i] = convert<Accumulator>(Wide(convert<Wide>(Shape::sum(sums, i)) + dot(lanes, row, column)));
    }
    __builtin_memcpy(sums, results, sizeof results);
  }

 private:
  using Wide = Choose<is_same<Accumulator, s32>, s32, f64>;
  static constexpr int kPerWord = Shape::kPerWord;

  struct Lane {
    Packed<A, kPerWord> a[Shape::kWordsA];
    Packed<B, kPerWord> b[Shape::kWordsB];
    u32 metadata;
  };

  static __device__ Wide dot(const Lane* lanes, int row, int column) {
    const auto a_word = [&](int w) { return lanes[row % 8 * 4 + w % 4].a[w / 4 * (M / 8) + row / 8]; };
    const auto b_word = [&](int w) { return lanes[column * 4 + w % 4].b[w / 4]; };
    Wide sum = 0;
    if constexpr (kProduct != Product::multiply) {
      for (int w = 0; w < K / kPerWord; ++w) {
        const u32 x = a_word(w).units[0], y = b_word(w).units[0];
        sum += __builtin_popcount(kProduct == Product::both ? x & y : x ^ y);
      }
    } else {
      for (int kept = 0; kept < (Sparse ? K / 2 : K); ++kept) {
        const int k = Sparse
                          ? kept / 2 * 4 + (lanes[row % 8 * 4 + kept / 8].metadata >> (row / 8 * 16 + kept % 8 * 2) & 3)
                          : kept;
        sum += convert<Wide>(a_word(kept / kPerWord).get(kept % kPerWord)) *
               convert<Wide>(b_word(k / kPerWord).get(k % kPerWord));
      }
    }
    return sum;
  }
};

template <int kCount, bool kTranspose>
__device__ __noinline__ void ldmatrix(u32* to, const void* line) {
  // The line is read before the exchange: after it, another lane may run ahead and overwrite it.
  Packed<u16, 8> own = Packed<u16, 8>::load(line), lines[32];
  host::warp_gather(&own, sizeof own, lines);
  const int row = host::lane() / 4, word = host::lane() % 4;
  for (int i = 0; i < kCount; ++i) {
    const auto* const block = lines + 8 * i;
    to[i] = kTranspose ? block[2 * word].get(row) | u32(block[2 * word + 1].get(row)) << 16 : block[row].units[word];
  }
}

template <class A, class B>
__device__ s32 dp4a(u32 a, u32 b, s32 sum) {
  for (int i = 0; i < 4; ++i) sum += Packed<A, 4>{a}.get(i) * Packed<B, 4>{b}.get(i);
  return sum;
}

}  // namespace kb
