#include <kernelbed/tensor_ref.cuh>

// Returns the lines of the checks that fail.
__global__ void check_views(kb::TensorRef<float, 2> x, int* failed) {
#define CHECK(condition) if (!(condition)) *failed++ = __LINE__
  float* const base = x.data();  // x is 4 by 6, row-major, with stride 8
  const kb::TensorRef<const float, 2> view = x;
  CHECK(&view.at(2, 3) == base + 19 && &x[kb::Coord<2>(2, 3)] == base + 19 && &x.at_index(15) == base + 19);
  CHECK(view.non_const_ref().data() == base && view.extent(1) == 6 && view.size() == 24);
  CHECK((x + kb::Coord<2>(1, 2) - kb::Coord<2>(0, 1)).data() == base + 9);
  CHECK(x.is_aligned(8) && !x.is_aligned(16) && !(x + kb::Coord<2>(0, 2)).is_aligned(4));
  x.stride(0) = 10;
  CHECK(x.offset({2, 3}) == 23 && view.stride(0) == 8 && !x.is_aligned(4));
  CHECK(x.add_pointer_offset(5).add_coord_offset({1, 1}).data() == base + 16);
  x.reset(base, kb::column_major(4));
  CHECK(&x.at(2, 3) == base + 14);
  CHECK(kb::row_major(9)({2, 3}) == 21 && kb::strided(7, 1, 3)({1, 2, 3}) == 18);
  CHECK(kb::row_major_interleaved(4, 40)({5, 2}) == 49 && kb::column_major_interleaved(4, 48)({2, 5}) == 57);
  CHECK(kb::nhwc(19, 97, 686)({1, 3, 0, 5}) == 982 && kb::nchw(8, 58, 935)({1, 6, 3, 3}) == 1160);
  x.reset();
  CHECK(!x.good() && view.good() && !(kb::TensorRef<kb::s4, 1>().good()));
  *failed = -1;
}
