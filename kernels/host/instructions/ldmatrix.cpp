// ldmatrix, stmatrix and movmatrix. Each of the first lanes names a line of 16 bytes, and 8 lines make a register.
#include "../core/machine.h"
#include "tensor_core.h"

namespace ptx {
namespace {

constexpr int kLineBytes = 16;

struct Shape {
  enum Order { straight, transposed, transposed_bytes };

  Order order;
  int packed_bits;  // 4 or 6 where each line's 16 elements are spread into bytes, or 0
};

// Where a lane's byte lies among the 16 x 16 or 8 x 16 bytes that its registers transpose.
int transposed_byte(int lines, int word, int lane, int byte) {
  if (lines == 16) return (lane % 4 * 4 + byte) * kLineBytes + word * 8 + lane / 4;
  return (lane % 4 * 2 + byte % 2) * kLineBytes + byte / 2 * 8 + lane / 4;
}

void spread(u8* line, int bits) {
  unsigned __int128 packed;
  memcpy(&packed, line, kLineBytes);
  for (int at = 0; at < kLineBytes; ++at) line[at] = packed >> at * bits & low_bits(bits);
}

void load(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  const Shape& shape = in.detail<Shape>();
  const int count = in.operand_count - 1;
  Pointers lines;
  warp.locate(in, low_bits(8 * count), in[0], kLineBytes, Access::read, lines);
  for (int word = 0; word < count; ++word) {
    u8* const bytes = warp.values<u8>(in[1 + word]);
    if (shape.order == Shape::transposed_bytes) {
      u8 matrix[16][kLineBytes];
      for (int line = 0; line < 16; ++line) {
        memcpy(matrix[line], lines[word / 2 * 16 + line], kLineBytes);
        if (shape.packed_bits) spread(matrix[line], shape.packed_bits);
      }
      for (int at = 0; at < 4 * kLanes; ++at) bytes[at] = (&matrix[0][0])[transposed_byte(16, word % 2, at / 4, at % 4)];
      continue;
    }
    for (int line = 0; line < 8; ++line) {
      memcpy(bytes + line * kLineBytes, lines[8 * word + line], kLineBytes);
      if (shape.packed_bits) spread(bytes + line * kLineBytes, shape.packed_bits);
    }
    if (shape.order == Shape::transposed) transpose_tile(warp.values<u32>(in[1 + word]), warp.values<u32>(in[1 + word]));
  }
}

void store(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.converge(in, lanes)) return;
  const Shape::Order order = in.detail<Shape>().order;
  const int count = in.operand_count - 1;
  Pointers lines;
  warp.locate(in, low_bits(8 * count), in[0], kLineBytes, Access::write, lines);
  for (int word = 0; word < count; ++word) {
    u32 tile[kLanes];
    memcpy(tile, warp.values<u32>(in[1 + word]), sizeof tile);
    if (order == Shape::transposed) transpose_tile(tile, tile);
    for (int at = 0; at < 4 * kLanes && order == Shape::transposed_bytes; ++at)
      reinterpret_cast<u8*>(tile)[transposed_byte(8, 0, at / 4, at % 4)] = warp.values<u8>(in[1 + word])[at];
    for (int line = 0; line < 8; ++line) memcpy(lines[8 * word + line], tile + 4 * line, kLineBytes);
  }
}

void move(Warp& warp, const Instruction& in, Mask lanes) {
  if (warp.converge(in, lanes)) transpose_tile(warp.values<u32>(in[1]), warp.values<u32>(in[0]));
}

Shape take_shape(Decoder& d) {
  const bool is_transposed = d.take("trans"), has_bytes = d.take_one_of({"m16n16", "m16n8"}) >= 0;
  const int packed_bits[] = {0, 4, 6};
  const Shape shape{Shape::Order(is_transposed + has_bytes), packed_bits[1 + d.take_one_of({"b4x16_p64", "b6x16_p32"})]};
  d.ignore({"sync", "aligned", "m8n", "x", "b8", "b16"});
  return shape;
}

void decode_load(Decoder& d) {
  const Shape shape = take_shape(d);
  d.emit(load, Operands{d.address(d[1], d.take_space())} + d.write_vector(d[0], kB32), shape);
}

void decode_store(Decoder& d) {
  const Shape shape = take_shape(d);
  d.emit(store, Operands{d.address(d[0], d.take_space())} + d.read_vector(d[1], kB32), shape);
}

void decode_move(Decoder& d) {
  take_shape(d);
  d.emit(move, {d.write(0, kB32), d.read(1, kB32)});
}

const Family family{{"ldmatrix", decode_load}, {"stmatrix", decode_store}, {"movmatrix", decode_move}};

}  // namespace
}  // namespace ptx
