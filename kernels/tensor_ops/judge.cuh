// Judges one real value of type T against an expected one of type E, by the rule in pipeline/tensor_ops/tolerance.py.
#pragma once

#include <kernelbed/layout.cuh>

namespace kb {

struct Rule {
  f64 atol, rtol;
  const f32* slack;  // laid out like the expected tensor
  u64 poison;
  int has_poison, poison_fails;
};

// Keeps the largest errors that it has seen. They are measured in f32 where T fits one; verdicts are reached in f64.
template <class T, class E>
struct Judge {
  using Number = typename Traits<T>::Number;
  using Error = Choose<is_same<Number, f32>, f32, f64>;

  const Rule& rule;
  Error max_abs_error = 0, max_rel_error = 0;
  Error allowance_used = 0;  // the least share of the allowances with which every element would pass

  // A cheap test for floats of one type. It is never true of a mismatch, nor of a NaN, and so not of poison.
  __device__ bool surely_passes(u64 computed_bits, u64 expected_bits) {
    constexpr f64 kMargin = 1 - 0x1p-20;  // covers the roundings below
    const Error expected = from_bits<T>(expected_bits), magnitude = size(expected);
    const Error error = size(Error(from_bits<T>(computed_bits)) - expected);
    measure(error, magnitude);
    const Error allowance = Error(rule.atol * kMargin) + Error(rule.rtol * kMargin) * magnitude;
    if ((error < allowance) & (error > allowance_used * allowance)) allowance_used = error / allowance;
    return (error == 0) | (error < allowance);
  }

  __device__ bool passes(u64 computed_bits, u64 expected_bits, Index expected_offset) {
    if (rule.poison_fails && computed_bits == rule.poison) return fail_without_measure();
    const E expected = from_bits<E>(expected_bits);
    const Number computed = from_bits<T>(computed_bits), rounded = convert<T>(expected);
    if (computed == rounded) return true;
    if (computed != computed || rounded != rounded) {
      return (computed != computed && rounded != rounded) || fail_without_measure();
    }
    const f64 error = distance(computed, rounded);
    measure(Error(error), size(Error(rounded)));

    const f64 centre = convert<f64>(expected);
    f64 allowance = rule.atol + rule.rtol * fabs(centre);  // NaN, or infinite, where infinity is expected
    if (rule.slack) allowance += rule.slack[expected_offset];
    if constexpr (is_same<T, E> || (Traits<E>::kIsInteger && Traits<T>::kPrecision > 53)) {
      return use(error, allowance, error <= allowance && error < infinity());
    } else {
      if (Traits<T>::kIsInteger && Traits<E>::kIsInteger) allowance = floor(allowance);
      const bool is_within = allowance > 0 && fabs(centre) < infinity() &&
                             Number(convert<T>(centre - allowance)) <= computed &&
                             computed <= Number(convert<T>(centre + allowance));
      return use(fabs(f64(computed) - centre) - half_step(computed_bits, computed, rounded), allowance, is_within);
    }
  }

 private:
  __device__ static f64 infinity() { return bit_cast<f64>(0x7ffull << 52); }
  __device__ static f32 size(f32 value) { return fabsf(value); }
  __device__ static f64 size(f64 value) { return fabs(value); }

  __device__ static f64 distance(Number a, Number b) {
    if constexpr (Traits<T>::kIsInteger) return f64(a > b ? u64(a) - u64(b) : u64(b) - u64(a));
    else return fabs(f64(a) - f64(b));
  }

  // Half the gap from a value to its neighbour on the side of `toward`: what its own rounding accounts for.
  __device__ static f64 half_step(u64 bits, Number value, Number toward) {
    if constexpr (Traits<T>::kIsInteger) {
      return Traits<E>::kIsInteger ? 0 : 0.5;
    } else {
      constexpr u64 kStep = is_same<T, tf32> ? 1 << 13 : 1;
      const bool shrinks = value != 0 && (value > toward) == (value > 0);
      return fabs(f64(Number(from_bits<T>(shrinks ? bits - kStep : bits + kStep))) - f64(value)) / 2;
    }
  }

  // Hands the verdict on, and keeps the share on the verdict's side of 1.
  __device__ bool use(f64 needed, f64 allowance, bool is_within) {
    if (!is_within || needed > allowance_used * allowance) {
      const f64 share = needed / allowance;
      const Error kept = Error(is_within ? fmin(share, 1.0) : share == share ? fmax(share, 1.0) : infinity());
      allowance_used = kept > allowance_used ? kept : allowance_used;
    }
    return is_within;
  }

  __device__ void measure(Error error, Error magnitude) {
    max_abs_error = error > max_abs_error ? error : max_abs_error;
    if ((error > max_rel_error * magnitude) & (magnitude > 0)) max_rel_error = error / magnitude;
  }

  __device__ bool fail_without_measure() {
    max_abs_error = max_rel_error = allowance_used = Error(infinity());
    return false;
  }
};

}  // namespace kb
