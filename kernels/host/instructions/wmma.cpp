// wmma. The ISA leaves its fragments unspecified; these are Hopper's, which are those of mma side by side.
// m8n32k16 is the transpose of m32n8k16, with A and B swapped.
#include <cstdio>

#include "fragments.h"

namespace ptx {
namespace {

// A matrix in memory, as `lines` of `length` elements. A line is a row of A or C, or a column of B.
struct Matrix {
  int lines, length, bits;
  bool is_sums, is_left;
  bool has_whole_lines;  // a line's elements are neighbours in memory
  int registers;         // of which an f16 fragment repeats some

  int word_bits() const { return greater(bits, 32); }
  int in_word() const { return word_bits() / bits; }
  int distinct_registers() const { return lines * length / (kLanes * in_word()); }
};

struct Place {
  int line, along;
};

// Of a lane's first element in a register.
Place place_of(const Matrix& matrix, int word, int lane) {
  const int halves = matrix.is_sums || matrix.is_left ? lesser(matrix.lines / 8, 2) : 1;
  const int span = matrix.is_sums ? 8 : 4 * matrix.in_word(), across = matrix.length / span;
  const int in_pair = matrix.is_sums ? 2 / matrix.in_word() : 1, tile = word % matrix.distinct_registers() / in_pair;
  return {(tile / (halves * across) * halves + tile % halves) * 8 + lane / 4,
          tile / halves % across * span + lane % 4 * span / 4 + word % in_pair};
}

// The operands are the address, the stride, and the fragment.
template <Access access>
void transfer(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  const Matrix& matrix = in.detail<Matrix>();
  const int runs = matrix.has_whole_lines ? matrix.lines : matrix.length;
  const u32 run_bytes = matrix.lines * matrix.length / runs * matrix.bits / 8;
  const s64 stride = s64(s32(warp.get(in[1], 0))) * matrix.bits / 8;
  u8* starts[32];
  for (int run = 0; run < runs; ++run)
    starts[run] = warp.locate(in, run, in[0].space, warp.address(in[0], 0) + run * stride, run_bytes, 4, access);

  const int word_bytes = matrix.word_bits() / 8, bytes = matrix.has_whole_lines ? word_bytes : matrix.bits / 8;
  for (int word = 0; word < matrix.registers; ++word) {
    const Place first = place_of(matrix, word, 0);
    const int step = place_of(matrix, word, 1).along - first.along;
    u8* held = warp.values<u8>(in[2 + word]);
    for (int lane = 0; lane < kLanes; ++lane) {
      const int line = first.line + lane / 4, along = first.along + lane % 4 * step;
      for (int part = 0; part * bytes < word_bytes; ++part, held += bytes) {
        u8* const stored = matrix.has_whole_lines ? starts[line] + along * matrix.bits / 8 : starts[along + part] + line * bytes;
        for (int byte = 0; byte < bytes; ++byte) access == Access::read ? held[byte] = stored[byte] : stored[byte] = held[byte];
      }
    }
  }
}

void decode_transfer(Decoder& d) {
  const int which = d.take_one_of({"a", "b", "c", "d"});
  int m, n, k;
  if (sscanf(std::string(d.take_prefixed("m")).c_str(), "m%dn%dk%d", &m, &n, &k) != 3) d.unsupported();
  d.ignore({"sync", "aligned"});
  const bool is_swapped = m < n, is_by_rows = d.take_one_of({"row", "col"}) == 0, is_store = which == 3;
  const int bits = d.take_type().bits;
  Matrix matrix = which < 2 ? Matrix{which ? n : m, k, bits, false, which == is_swapped, is_by_rows != which}
                            : Matrix{greater(m, n), lesser(m, n), bits, true, false, is_by_rows != is_swapped};
  const Type& word = bits == 64 ? kB64 : kB32;
  const Operand stride = d.count() > 2 ? d.read(2, kB32) : d.constant(matrix.has_whole_lines ? matrix.length : matrix.lines, kB32);
  const Operands place{d.address(d[!is_store], d.take_space()), stride};
  const Operands fragment = is_store ? d.read_vector(d[1], word) : d.write_vector(d[0], word);
  matrix.registers = fragment.size();
  d.emit(is_store ? transfer<Access::write> : transfer<Access::read>, place + fragment, matrix);
}

struct Wmma {
  Product product;
  Fragments::Counts counts;
  bool is_swapped;
};

void multiply(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  const auto& [product, counts, is_swapped] = in.detail<Wmma>();
  const Fragments registers(warp, in, counts);
  if (product.a.bits == 64) return multiply_add_f64(product, registers.a, registers.b, registers.c, registers.d);

  const Tile *left = is_swapped ? registers.b : registers.a, *right = is_swapped ? registers.a : registers.b;
  const int deep = product.tiles_along(product.k), across = product.n / 8, parts = product.m / product.rows * across;
  u32 sums[8][kLanes];  // D may share registers with any of the others
  u32* to[8];
  for (int word = 0; word < counts.d; ++word) to[word] = sums[word];
  for (int down = 0; down < product.m / product.rows; ++down) {
    const Rows a(product, left + down * 2 * deep);
    for (int column = 0; column < across; ++column) {
      const int part = down * across + column;
      Factors b;
      b.unpack(product.b, right + column * deep, deep);
      multiply_add(product, a, b, registers.c + part * counts.c / parts, to + part * counts.d / parts);
    }
  }
  for (int word = 0; word < counts.d; ++word) memcpy(registers.d[word], sums[word], sizeof sums[word]);
}

void decode_multiply(Decoder& d) {
  d.ignore({"row", "col"});
  Product product(d, false);
  const bool is_swapped = product.m < product.n;
  if (is_swapped) std::swap(product.m, product.n), product.rows = 16;
  if (*product.a.type == "tf32") product.adder.terms = 4;  // ptxas makes it of m16n8k4
  Operands operands;
  const Fragments::Counts counts = Fragments::decode(d, product, operands);
  d.emit(multiply, operands, Wmma{product, counts, is_swapped});
}

const Family family{{"wmma.load", decode_transfer}, {"wmma.store", decode_transfer}, {"wmma.mma", decode_multiply}};

}  // namespace
}  // namespace ptx
