// The value of each element of a fill. pipeline/tensor/values.py does the same arithmetic, operation for operation.
#pragma once

#include <kernelbed/philox.cuh>

#include "memory.cuh"

namespace kb {

// pipeline/tensor/recipe.py describes the fields.
struct Recipe {
  enum Kind : u64 { kUniform, kNormal, kIntegers, kLinear, kCounting, kIdentity, kConstant, kSparseMeta };
  enum Stream : u64 { kBlocks, kDensity, kParts };

  Kind kind;
  u64 key, keep_below, base, span, period, diagonal_step, diagonal_length;
  f64 offset, factor, low, high, grain, per_grain;
  f32 log[7], sine[4], cosine[5];
};

// A product that is rounded before it is used: NumPy has no fused multiply-add to match one with.
template <class Real>
__device__ inline Real product(Real a, Real b) {
  if constexpr (is_same<Real, f32>) return __fmul_rn(a, b);
  else return __dmul_rn(a, b);
}

template <int Count>
__device__ inline f32 polynomial(const f32 (&coefficients)[Count], f32 x) {
  f32 sum = coefficients[0];
#pragma unroll
  for (int power = 1; power < Count; ++power) sum = product(sum, x) + coefficients[power];
  return sum;
}

// Box-Muller. The angle covers half a turn, and its top bit picks which half.
__device__ inline void normal_pair(const Recipe& recipe, u32 radius_bits, u32 angle_bits, f32& first, f32& second) {
  constexpr u32 kRootOfHalf = 0x3f3504f3;
  const u32 split = to_bits(f32(radius_bits)) - kRootOfHalf;
  const f32 halvings = f32(32 - int(split >> 23));
  const f32 excess = bit_cast<f32>((split & 0x7fffff) + kRootOfHalf) - 1;
  const f32 radius = sqrtf(product(halvings, 1.38629436f) + product(excess, polynomial(recipe.log, excess)));
  const f32 turn = product(f32(s32(angle_bits << 1)), 0x1p-31f);
  const f32 square = product(turn, turn);
  first = bit_cast<f32>(to_bits(product(radius, polynomial(recipe.cosine, square))) ^ (angle_bits & 0x80000000u));
  second = product(radius, product(turn, polynomial(recipe.sine, square)));
}

// A block is the parts that one Philox call gives: 8, 4 or 2 with neighbouring logical indices.
template <class T>
struct Values {
  using Part = typename Traits<T>::Part;
  using Real = Choose<(Traits<T>::kPrecision > 24), f64, f32>;
  static constexpr int kParts = Traits<T>::kIsComplex ? 2 : 1;
  static constexpr int kCount = bits_of<Part> <= 16 ? 8 : 16 / sizeof(Real);
  using Block = Packet<bits_of<Part>, kCount>;

  const Recipe& recipe;

  __device__ Block block(Index number) const {
    Block result;
    if (recipe.kind == Recipe::kConstant) {
#pragma unroll
      for (int slot = 0; slot < kCount; slot += kParts) result.put(slot, recipe.base);
    } else if (recipe.kind == Recipe::kUniform || recipe.kind == Recipe::kNormal) {
      result = drawn(number, recipe.kind, recipe.grain != 0);
    } else {
#pragma unroll 1
      for (int slot = 0; slot < kCount; ++slot) {
        result.put(slot, part((number * kCount + slot) / kParts, slot % kParts));
      }
    }
    return is_thinned() ? thinned(result, number) : result;
  }

  // A uniform or normal block, before any thinning.
  __device__ __forceinline__ Block drawn(Index number, Recipe::Kind kind, bool has_grain) const {
    const RandomBits random = philox(recipe.key, number, Recipe::kBlocks);
    Real values[kCount];
    if (kind == Recipe::kUniform) draw_uniform(random, values);
    else draw_normal(random, values);
    if (has_grain) {
#pragma unroll
      for (Real& value : values) value = Real(rint(value * recipe.per_grain) * recipe.grain);
    }
    Block result;
#pragma unroll
    for (int slot = 0; slot < kCount; ++slot) result.put(slot, to_bits(convert<Part>(values[slot])));
    return result;
  }

  __device__ bool is_thinned() const { return recipe.keep_below >> 32 == 0; }

 private:
  __device__ Real stretched(Real value) const { return product(value, Real(recipe.factor)) + Real(recipe.offset); }

  __device__ void draw_uniform(const RandomBits& random, Real (&values)[kCount]) const {
    const Real low = Real(recipe.low), high = Real(recipe.high);
#pragma unroll
    for (int slot = 0; slot < kCount; ++slot) {
      Real value;
      if constexpr (kCount == 8) value = stretched(Real(s16(random.words[slot / 2] >> slot % 2 * 16)));
      else if constexpr (kCount == 4) value = stretched(Real(s32(random.words[slot])));
      else value = stretched(Real(s64(random.wide(slot))));
      value = value < low ? low : value;  // not fmin and fmax, whose choice between 0 and -0 varies
      values[slot] = value > high ? high : value;
    }
  }

  __device__ void draw_normal(const RandomBits& random, Real (&values)[kCount]) const {
#pragma unroll
    for (int pair = 0; pair < kCount / 2; ++pair) {
      f32 z[2];
      if constexpr (kCount == 8) {  // 22 bits of radius reach 5.6 standard deviations
        const u32 word = random.words[pair];
        normal_pair(recipe, (word & ~0x3ffu) | 0x200u, word << 22 | 0x200000u, z[0], z[1]);
      } else {
        normal_pair(recipe, random.words[2 * pair] | 1, random.words[2 * pair + 1], z[0], z[1]);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Real value = z[half];
        // Fills the low bits of a double, so that a kernel that passes it through a float is caught.
        if constexpr (kCount == 2) value = product(value, product(f64(s32(random.words[2 + half])), 0x1p-54) + 1);
        values[2 * pair + half] = stretched(value);
      }
    }
  }

  __device__ u64 part(Index index, int which) const {
    if (recipe.kind == Recipe::kIntegers || recipe.kind == Recipe::kSparseMeta) {
      const u64 random = philox(recipe.key, index, Recipe::kParts + which).wide(0);
      if (recipe.kind == Recipe::kSparseMeta) return nibbles(random);
      const u64 value = recipe.base + (recipe.span ? __umul64hi(random, recipe.span) : random);
      return Traits<T>::kIsInteger ? value & low_bits(bits_of<Part>) : to_bits(convert<Part>(s64(value)));
    }
    if (which == 1) return 0;
    if (recipe.kind == Recipe::kCounting) return (recipe.base + recipe.span * index) & low_bits(bits_of<Part>);
    if (recipe.kind == Recipe::kIdentity) {
      const u64 within = index % recipe.period, steps = within / recipe.diagonal_step;
      return within == steps * recipe.diagonal_step && steps < recipe.diagonal_length ? recipe.base : 0;
    }
    return to_bits(convert<Part>(product(f64(index), recipe.factor) + recipe.offset));
  }

  // Each digit of a random fraction, in base `span`, picks one of the nibbles listed in `base`.
  __device__ u64 nibbles(u64 fraction) const {
    u64 word = 0;
#pragma unroll 1
    for (int shift = 0; shift < bits_of<Part>; shift += 4, fraction *= recipe.span) {
      word |= (recipe.base >> 4 * __umul64hi(fraction, recipe.span) & 0xf) << shift;
    }
    return word;
  }

  __device__ Block thinned(const Block& full, Index number) const {
    Block result;
#pragma unroll 1
    for (int slot = 0; slot < kCount; ++slot) {
      const u32 chance = philox(recipe.key, (number * kCount + slot) / kParts, Recipe::kDensity).words[0];
      result.put(slot, chance < recipe.keep_below ? full.get(slot) : 0);
    }
    return result;
  }
};

}  // namespace kb
