// The arithmetic that mma, wmma and wgmma share: a warp's 16 x K by K x 8 product, rounded as a tensor core does.
#pragma once

#include "../core/decoder.h"

namespace ptx {

// 8 lines of four words. It is one register of a fragment, and what ldmatrix and wgmma take from shared memory.
using Tile = const u32*;

// Transposes a tile of 16-bit elements.
void transpose_tile(Tile from, u32* to);

struct Product {
  enum Operation { multiply, both_bits, differing_bits };

  struct Element {
    const Type* type;
    int bits, shift;  // of its slot in a word, and of the element within the slot
    // From sm_90 to sm_110, an fp8 mma is two of f16 that start from zero, and then a plain addition.
    bool is_widened = false;
  };

  // The adder takes `terms` products and the sum at once. It lines them up with the largest, cuts each to
  // `fraction_bits`, and cuts their total to `result_bits`; an f16 total is rounded to the nearest.
  struct Adder {
    int terms, fraction_bits, result_bits;
  };

  // Takes the shape, the types, and the modifiers of the arithmetic.
  Product(Decoder& d, bool is_sparse);

  int kept() const { return is_sparse ? k / 2 : k; }  // elements in a row of A
  int tiles_along(int count) const { return count * a.bits / 128; }

  int m, n, k, rows;  // `rows` are those of one product: 8 or 16
  Element a, b;
  const Type *c, *d;
  bool is_sparse, saturates;
  Operation operation;
  Rounding rounding;  // of f64
  Adder adder;
};

// 8 rows of A or columns of B, unpacked.
struct Factors {
  static constexpr int kLongest = 128;

  // Takes every `step`th tile.
  void unpack(const Product::Element& element, const Tile* tiles, int count, int step = 1, bool negate = false);
  void scale(int line, int first, int count, f32 factor);

  alignas(32) f32 value[kLongest][8];
  alignas(32) f32 power[kLongest][8];  // 2 to the exponent as it is encoded, or 0 for a zero
  bool is_tame;                        // no product can leave the range of f32
  Tile tiles[4];
};

// A, unpacked. Its tiles go downwards first.
struct Rows {
  Rows(const Product& product, const Tile* tiles, const u32* metadata = nullptr, int selector = 0, bool negate = false);

  Factors halves[2];
  u8 k_of[16][Factors::kLongest / 2];  // where each element belongs, if the product is sparse or widened

 private:
  void place_sparse(const Product& product, const u32* metadata, int selector);
  void split_words(const Product& product);
};

// `c` and `d` are the registers of the sums' fragment, and may be the same.
void multiply_add(const Product& product, const Rows& a, const Factors& b, const Tile* c, u32* const* d);

// Here a register holds an f64 in each lane.
void multiply_add_f64(const Product& product, const Tile* a, const Tile* b, const Tile* c, u32* const* d);

}  // namespace ptx
