#include "dispatch.cuh"

// In the order of DTYPES.
using RealTypes = List<kb::b1, kb::s2, kb::u2, kb::s4, kb::u4, kb::b8, kb::s8, kb::u8, kb::s16, kb::u16, kb::s32,
                       kb::u32, kb::s64, kb::u64, kb::e2m1, kb::e4m3, kb::e5m2, kb::e8m0, kb::f16, kb::bf16, kb::tf32,
                       kb::f32, kb::f64>;

__global__ void convert_all(const u64* inputs, int source, int target, int count, u64* encodings, double* values) {
  kb::for_each_index(0, count, [&](Index i) {
    RealTypes::at(target, [&](auto to) {
      List<kb::f32, kb::f64, kb::s64, kb::u64>::at(source, [&](auto from) {
        to = kb::convert<decltype(to)>(kb::from_bits<decltype(from)>(inputs[i]));
      });
      encodings[i] = kb::to_bits(to);
      values[i] = kb::convert<double>(to);
    });
  });
}
