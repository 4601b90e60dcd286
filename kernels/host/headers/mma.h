// nvcuda::wmma. Fragments have the GPU's sizes, and a 16 x 16 accumulator also has its layout.
#pragma once

#include "cuda_bf16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision {
struct tf32;
}

template <class T> struct Stored { using Type = T; };
template <> struct Stored<precision::tf32> { using Type = float; };
template <class T> struct Summed { using Type = T; };
template <> struct Summed<__half> { using Type = float; };

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  using element_type = T;
  using storage_element_type = typename Stored<T>::Type;
  static constexpr bool kIsAccumulator = __is_same(Use, accumulator);
  static constexpr int kRows = __is_same(Use, matrix_b) ? K : M, kColumns = __is_same(Use, matrix_a) ? K : N;
  static constexpr int kShare = kRows * kColumns / warpSize;  // half-precision operands hold repeats beyond this
  static constexpr int num_elements = __is_same(T, __half) && !kIsAccumulator ? 16 : kShare;
  static constexpr int num_storage_elements = num_elements;

  storage_element_type x[num_elements];

  // Where this lane's element lies, counting along rows.
  static int position(int element) {
    const int lane = kb::host::lane();
    if (!kIsAccumulator || M != 16) return lane * kShare + element % kShare;
    return (lane / 4 + (element & 2) * 4) * 16 + lane % 4 * 2 + (element & 1) + (element & 4) * 2;
  }

  static size_t offset(int element, unsigned stride, bool by_rows) {
    const size_t row = position(element) / kColumns, column = position(element) % kColumns;
    return by_rows ? row * stride + column : column * stride + row;
  }
};

inline float __float_to_tf32(float x) { return __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1fffu); }

template <class Fragment, class T>
void fill_fragment(Fragment& fragment, const T& value) {
  for (auto& element : fragment.x) element = value;
}

template <class Fragment, class T>
void load_matrix_sync(Fragment& fragment, const T* memory, unsigned stride, layout_t layout) {
  __syncwarp();
  for (int i = 0; i < fragment.num_elements; ++i)
    fragment.x[i] = memory[fragment.offset(i, stride, layout == mem_row_major)];
}

template <class Use, int M, int N, int K, class Element, class Layout, class T>
void load_matrix_sync(fragment<Use, M, N, K, Element, Layout>& fragment, const T* memory, unsigned stride) {
  load_matrix_sync(fragment, memory, stride, __is_same(Layout, row_major) ? mem_row_major : mem_col_major);
}

template <class Fragment, class T>
void store_matrix_sync(T* memory, const Fragment& fragment, unsigned stride, layout_t layout) {
  __syncwarp();
  for (int i = 0; i < fragment.num_elements; ++i)
    memory[fragment.offset(i, stride, layout == mem_row_major)] = fragment.x[i];
  __syncwarp();
}

// The whole of an operand, along rows.
template <class Sum, class Fragment>
void gather(const Fragment& fragment, Sum* matrix) {
  Sum mine[Fragment::kShare];
  for (int i = 0; i < Fragment::kShare; ++i) {
    mine[i] = Sum(fragment.x[i]);
    if constexpr (__is_same(typename Fragment::element_type, precision::tf32))
      mine[i] = __uint_as_float(__float_as_uint(mine[i]) & ~0x1fffu);
  }
  kb::host::warp_gather(mine, sizeof mine, matrix);
}

template <int M, int N, int K, class T, class A, class B, class C>
void mma_sync(fragment<accumulator, M, N, K, T>& d, const A& a, const B& b, const C& c) {
  using Sum = typename Summed<T>::Type;
  Sum left[M * K], right[K * N];
  gather(a, left), gather(b, right);
  for (int i = 0; i < d.num_elements; ++i) {
    const int row = d.position(i) / N, column = d.position(i) % N;
    Sum sum = Sum(c.x[i]);
    for (int k = 0; k < K; ++k) sum += left[row * K + k] * right[k * N + column];
    d.x[i] = sum;
  }
}

}  // namespace nvcuda::wmma
