// The GEMM's reference, reading a convolution's tensors as its A and B. It shares no code with the kernels it judges.
#include "../gemm/reference.cu"

enum class Direction { fprop, dgrad, wgrad };

// How the filter slides down X, or across it.
struct Axis {
  int size, taps, pad, stride, dilation, outputs;

  // Each gives -1 where the tap meets nothing.
  __device__ int in_x(int in_y, int tap) const {
    const int at = in_y * stride + tap * dilation - pad;
    return at >= 0 && at < size ? at : -1;
  }
  __device__ int in_y(int in_x, int tap) const {
    const int ahead = in_x + pad - tap * dilation;
    return ahead >= 0 && ahead % stride == 0 && ahead / stride < outputs ? ahead / stride : -1;
  }
};

// pipeline/operations/conv/problem.py says which matrix each of X, W and Y is.
template <class T, char kTensor, Direction kDirection>
struct Unfolded {
  kb::TensorRef<const T, 4> tensor;
  Axis down, across;
  int c, k, group;  // c and k are a group's

  __device__ Unfolded batch(Index index) const { return {tensor, down, across, c, k, int(index)}; }

  // 1 along the axis that channels follow.
  __device__ int stride(int axis) const { return axis == (kTransposed ? 0 : 1); }

  template <class To>
  __device__ To at(int row, int column) const {
    const int outer = kTransposed ? column : row, inner = kTransposed ? row : column;
    constexpr bool kBackward = kDirection == Direction::dgrad;
    if constexpr (kTensor == 'W') {
      const int tap = kBackward ? outer / k : inner / c, filter = kBackward ? outer % k : outer;
      return value<To>(group * k + filter, tap / across.taps, tap % across.taps, inner % c);
    } else {
      const int height = kBackward ? down.size : down.outputs, width = kBackward ? across.size : across.outputs;
      const int channels = kTensor == 'X' ? c : k, tap = inner / channels;
      int i = outer / width % height, j = outer % width;
      if constexpr (kTensor == 'X') i = down.in_x(i, tap / across.taps), j = across.in_x(j, tap % across.taps);
      if constexpr (kBackward) i = down.in_y(i, tap / across.taps), j = across.in_y(j, tap % across.taps);
      if (i < 0 || j < 0) return kb::convert<To>(0);
      return value<To>(outer / width / height, i, j, group * channels + inner % channels);
    }
  }

 private:
  template <class To>
  __device__ To value(int first, int row, int column, int channel) const {
    return kb::convert<To>(kb::load(tensor.data(), tensor.offset({first, row, column, channel})));
  }

  static constexpr bool kTransposed =
      (kTensor == 'W' && kDirection == Direction::fprop) || (kTensor == 'Y' && kDirection == Direction::wgrad);
};

template <class To, class T, char kTensor, Direction kDirection>
__device__ To read(const Unfolded<T, kTensor, kDirection>& matrix, Index row, Index column) {
  return matrix.template at<To>(row, column);
}
