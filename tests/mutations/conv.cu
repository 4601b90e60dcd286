// A plain convolution in each direction, with one bug switched on at a time. A thread makes one result.
#include <kernelbed/tensor_ref.cuh>

enum Bug {
  none,
  flipped_filter,
  transposed_filter,
  padding_off_by_one,
  pads_swapped,
  lost_tap,
  lost_last_channel,
  lost_last_pixel,
  dilation_ignored,
  rows_wrap_round,
  edge_repeated,
  first_groups_channels,
  bias_of_first_group,
  summed_in_bf16,
  untouched_pixels_unwritten,
};

using Tensor = kb::TensorRef<kb::bf16, 4>;

struct Pair {
  int down, across;
};

// Every thread walks all the products, and keeps those that belong to its result. `written` is 0 to 2 for x, w and y.
__global__ void conv(int bug, int written, Tensor x, Tensor w, Tensor y, const float* bias, Pair pad, Pair stride,
                     Pair dilation) {
  const Tensor out = written == 0 ? x : written == 1 ? w : y;
  const int own[] = {int(blockIdx.z), int(blockIdx.y), int(blockIdx.x), int(threadIdx.x)};
  const int height = x.extent(1), width = x.extent(2), rows = w.extent(1), columns = w.extent(2);
  const int share = w.extent(3), filters = w.extent(0) / (x.extent(3) / share);
  if (bug == pads_swapped) pad = {pad.across, pad.down};
  if (bug == padding_off_by_one) ++pad.across;
  if (bug == dilation_ignored) dilation = {1, 1};
  const auto get = [](Tensor from, int a, int b, int c, int d) {
    return kb::convert<float>(from.data()[from.offset({a, b, c, d})]);
  };
  // An axis of the result is held at the thread's own place.
  const auto first = [&](bool is_held, int at) { return is_held ? at : 0; };
  const auto end = [&](bool is_held, int at, int size) { return is_held ? at + 1 : size; };
  const bool is_w = written == 1, is_y = written == 2;

  float sum = 0;
  bool is_touched = false;
  for (int n = first(!is_w, own[0]); n < end(!is_w, own[0], y.extent(0)); ++n)
    for (int p = first(is_y, own[1]); p < end(is_y, own[1], y.extent(1)); ++p)
      for (int q = first(is_y, own[2]); q < end(is_y, own[2], y.extent(2)); ++q)
        for (int r = first(is_w, own[1]); r < end(is_w, own[1], rows); ++r)
          for (int s = first(is_w, own[2]); s < end(is_w, own[2], columns); ++s) {
            int i = p * stride.down + r * dilation.down - pad.down;
            int j = q * stride.across + s * dilation.across - pad.across;
            if (bug == rows_wrap_round && j >= width) j -= width, ++i;
            if (bug == edge_repeated) j = max(j, 0);
            if (i < 0 || i >= height || j < 0 || j >= width || (written == 0 && (i != own[1] || j != own[2]))) continue;
            if (bug == lost_tap && r == rows - 1 && s == 0) continue;
            if (bug == lost_last_pixel && n + 1 == y.extent(0) && p + 1 == y.extent(1) && q + 1 == y.extent(2)) continue;
            const int tap_r = bug == flipped_filter ? rows - 1 - r : bug == transposed_filter ? s : r;
            const int tap_s = bug == flipped_filter ? columns - 1 - s : bug == transposed_filter ? r : s;
            is_touched = true;
            for (int term = 0; term < (is_w ? 1 : is_y ? share : filters) - (bug == lost_last_channel); ++term) {
              const int k = is_y ? own[3] : is_w ? own[0] : own[3] / share * filters + term;
              const int c = is_y ? term : own[3] % share;
              const int channel = bug == first_groups_channels ? c : k / filters * share + c;
              sum += (written == 0 ? 1 : get(x, n, i, j, channel)) * (is_w ? 1 : get(w, k, tap_r, tap_s, c)) *
                     (is_y ? 1 : get(y, n, p, q, k));
              if (bug == summed_in_bf16) sum = kb::convert<float>(kb::convert<kb::bf16>(sum));
            }
          }
  if (is_y) sum += bias[bug == bias_of_first_group ? own[3] % filters : own[3]];
  if (is_touched || bug != untouched_pixels_unwritten)
    out.data()[out.offset({own[0], own[1], own[2], own[3]})] = kb::convert<kb::bf16>(sum);
}
