// A batch of matrices in global memory. Strides come at run time, so one build serves every size.
#pragma once

#include <kernelbed/packed.cuh>
#include <kernelbed/tensor_ref.cuh>

namespace kb::tiled {

template <int M, int N, int K>
struct Shape {
  static constexpr int kM = M, kN = N, kK = K;
};

struct Extents {
  int m, n, k;
};

// The axis that a run of neighbours follows: along a row, or down a column.
enum class Major { row, column };

// With Vectorized, that axis has stride 1 and every run is whole and aligned. Otherwise any layout will do.
// Unlike a TensorRef's, the interleave is a constant: a division for each element would cost more than the multiplying.
template <class T, Major TheMajor, bool Vectorized, int kRowGroup, int kColumnGroup>
struct Matrix {
  using Element = T;
  static constexpr Major kMajor = TheMajor;
  static constexpr bool kVectorized = Vectorized, kInterleaved = kRowGroup > 1 || kColumnGroup > 1;
  static constexpr bool kImplicit = false;  // one that is, as a convolution's are, finds each run itself

  T* data;
  Index batch_stride, row_stride, column_stride;

  // In elements. It is linear unless the matrix is interleaved.
  __device__ Index offset(int batch, unsigned row, unsigned column) const {
    const Index row_step = Vectorized && kMajor == Major::column ? 1 : row_stride;
    const Index column_step = Vectorized && kMajor == Major::row ? 1 : column_stride;
    return batch * batch_stride + row / kRowGroup * row_step + row % kRowGroup + column / kColumnGroup * column_step +
           column % kColumnGroup;
  }

  static __device__ Index bytes(Index elements) {
    if constexpr (bits_of<T> < 8) return u64(elements) / (8 / bits_of<T>);
    else return elements * sizeof(T);
  }

  // The run from (row, column), of which only the first `count` elements exist. The rest read as zero.
  template <int N>
  __device__ Packed<T, N> read(int batch, int row, int column, int count) const {
    Packed<T, N> run{};
    if constexpr (Vectorized) {
      if (count > 0) run = run.load(reinterpret_cast<const char*>(data) + bytes(offset(batch, row, column)));
    } else {
      constexpr int kPerUnit = Packed<T, N>::kPerUnit;
#pragma unroll
      for (int first = 0; first < N; first += kPerUnit) {
        Packed<T, kPerUnit> unit{};
#pragma unroll 4
        for (int i = 0; i < kPerUnit; ++i) {
          if (first + i < count) unit.set(i, load(data, offset_in_run(batch, row, column, first + i)));
        }
        run.units[first / kPerUnit] = unit.units[0];
      }
    }
    return run;
  }

  template <int N>
  __device__ void write(int batch, int row, int column, int count, const Packed<T, N>& run) const {
    if constexpr (Vectorized) {
      if (count > 0) run.store(data + offset(batch, row, column));
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (i < count) element(data, offset_in_run(batch, row, column, i)) = run.get(i);
      }
    }
  }

 private:
  __device__ Index offset_in_run(int batch, int row, int column, int i) const {
    if constexpr (!kInterleaved) {
      return offset(batch, row, column) + i * (kMajor == Major::row ? column_stride : row_stride);
    } else {
      return kMajor == Major::row ? offset(batch, row, column + i) : offset(batch, row + i, column);
    }
  }
};

// Stands for an operand that the problem lacks.
struct Absent {};

template <class T>
constexpr bool is_given = !is_same<T, Absent>;

// A bias or scales. Each element covers kRows x kColumns of the matrix that they lie over.
template <class T, int kRows, int kColumns>
struct Spread {
  const T* data;
  Index batch_stride, row_stride, column_stride;

  __device__ const T* address(int batch, unsigned row, unsigned column) const {
    return data + (batch * batch_stride + row / kRows * row_stride + column / kColumns * column_stride);
  }

  template <class To>
  __device__ To at(int batch, unsigned row, unsigned column) const {
    return convert<To>(*address(batch, row, column));
  }
};

// Which of a batch a part of D is in, which matrix of B it takes, and where its rows end.
struct Part {
  int batch, group, end_row;
};

// The runs of rows that each have a matrix of B. Offsets that fall or pass m are held in bounds.
struct Groups {
  const int* offsets;
  int count;

  // Cuts each group into tiles of `height` rows, and finds tile number `index`. Past the last, it has no rows.
  __device__ Part find_tile(int index, int height, int m, int& first_row) const {
    int start = 0;
    for (int group = 0; group < count; ++group) {
      const int end = min(max(offsets[group], start), m), tiles = (end - start + height - 1) / height;
      if (index < tiles) return first_row = start + index * height, Part{0, group, end};
      index -= tiles, start = end;
    }
    return first_row = 0, Part{};
  }
};

// A thread's finished sums for N neighbours in D.
template <class T, int N>
struct Sums {
  static constexpr int kSize = N;
  T values[N];
};

// The type that computes with values of T: f32 for the 16-bit floats.
template <class T>
using Arithmetic = Choose<(bits_of<T> < 32), f32, T>;

}  // namespace kb::tiled
