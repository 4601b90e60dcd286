// A pointer and a layout. pipeline/tensor/ref.py is its twin, and packs it as a kernel argument.
#pragma once

#include "layout.cuh"

namespace kb {

namespace detail {
template <class T> struct Mutable { using Type = T; };
template <class T> struct Mutable<const T> { using Type = T; };
}  // namespace detail

template <class T>
using Mutable = typename detail::Mutable<T>::Type;

// Sets a field of 1, 2 or 4 bits. Atomic, since other threads may be writing the rest of the byte.
__device__ inline void store_field(u8* byte, int bit, int width, u32 value) {
  const int misalignment = int(reinterpret_cast<u64>(byte) & 3);
  u32* word = reinterpret_cast<u32*>(byte - misalignment);
  const int shift = 8 * misalignment + bit;
  const u32 mask = ((1u << width) - 1) << shift;
  atomicAnd(word, ~mask | value << shift);
  atomicOr(word, mask & value << shift);
}

// Stands in for T& where T has fewer than 8 bits. The first element of a byte is in its lowest bits.
template <class T>
class SubbyteReference {
 public:
  __device__ SubbyteReference(T* base, Index bit)
      : byte_(reinterpret_cast<u8*>(const_cast<Mutable<T>*>(base)) + (bit >> 3)), bit_(int(bit & 7)) {}
  SubbyteReference(const SubbyteReference&) = default;

  __device__ Mutable<T> get() const { return from_bits<Mutable<T>>(*byte_ >> bit_); }
  __device__ operator int() const { return get(); }

  template <class From>
  __device__ const SubbyteReference& operator=(From value) const {
    static_assert(is_same<T, Mutable<T>>, "this element is const");
    store_field(byte_, bit_, bits_of<T>, convert<Mutable<T>>(value).bits);
    return *this;
  }

  __device__ const SubbyteReference& operator=(const SubbyteReference& other) const { return *this = other.get(); }

 private:
  u8* byte_;
  int bit_;
};

template <class T>
using Reference = Choose<(bits_of<T> < 8), SubbyteReference<T>, T&>;

// pointer[offset], for packed sub-byte types too.
template <class T>
__device__ inline Reference<T> element(T* pointer, Index offset) {
  if constexpr (bits_of<T> < 8) return SubbyteReference<T>(pointer, offset * bits_of<T>);
  else return pointer[offset];
}

// The value of pointer[offset], as a T.
template <class T>
__device__ inline Mutable<T> load(T* pointer, Index offset) {
  if constexpr (bits_of<T> < 8) return element(pointer, offset).get();
  else return pointer[offset];
}

// Rank counts the axes of the extent. A batch is no axis: batch(i) gives one tensor of it.
template <class T, int Rank>
class TensorRef {
 public:
  using Element = T;
  static constexpr int kRank = Rank;

  TensorRef() = default;

  __device__ TensorRef(T* pointer, Layout<Rank> layout, Coord<Rank> extent = {})
      : pointer_(pointer), layout_(layout), extent_(extent) {}

  // A view converts to a const one, and not back.
  template <class Other, class = Choose<is_same<const Other, T>, int, void>[1]>
  __device__ TensorRef(const TensorRef<Other, Rank>& other) : TensorRef(other.template viewed_as<T>()) {}

  __device__ TensorRef<const T, Rank> const_ref() const { return viewed_as<const T>(); }
  __device__ TensorRef<Mutable<T>, Rank> non_const_ref() const { return viewed_as<Mutable<T>>(); }

  __device__ bool good() const { return pointer_ != nullptr; }

  __device__ void reset(T* pointer = nullptr) {
    pointer_ = pointer;
    bit_ = 0;
  }

  __device__ void reset(T* pointer, Layout<Rank> layout) {
    reset(pointer);
    layout_ = layout;
  }

  __device__ T* data() const { return pointer_; }
  __device__ Layout<Rank>& layout() { return layout_; }
  __device__ const Layout<Rank>& layout() const { return layout_; }
  __device__ Index& stride(int axis) { return layout_.stride[axis]; }
  __device__ Index stride(int axis) const { return layout_.stride[axis]; }
  __device__ Coord<Rank> extent() const { return extent_; }
  __device__ Index extent(int axis) const { return extent_[axis]; }
  __device__ Index batch_count() const { return batch_count_; }
  __device__ Index batch_stride() const { return batch_stride_; }
  __device__ Index size() const { return batch_count_ * extent_.product(); }

  __device__ Index offset(const Coord<Rank>& coord) const { return layout_(coord); }

  // The element at an offset in memory.
  __device__ Reference<T> data(Index offset) const {
    if constexpr (bits_of<T> < 8) return SubbyteReference<T>(pointer_, bit_ + offset * bits_of<T>);
    else return pointer_[offset];
  }

  __device__ Reference<T> at(const Coord<Rank>& coord) const { return data(offset(coord)); }
  __device__ Reference<T> operator[](const Coord<Rank>& coord) const { return at(coord); }

  template <class... Rest>
  __device__ Reference<T> at(Index first, Index second, Rest... rest) const {
    return at(Coord<Rank>(first, second, rest...));
  }

  // The element at a logical index: last axis fastest, batch slowest, whatever the layout.
  __device__ Reference<T> at_index(Index index) const {
    const Index count = extent_.product();
    return data(index / count * batch_stride_ + offset(coordinate_of(index % count, extent_)));
  }

  __device__ TensorRef& add_pointer_offset(Index offset) {
    if constexpr (bits_of<T> < 8) {
      const Index bit = bit_ + offset * bits_of<T>;
      pointer_ += bit >> 3;
      bit_ = bit & 7;
    } else {
      pointer_ += offset;
    }
    return *this;
  }

  __device__ TensorRef& add_coord_offset(const Coord<Rank>& coord) { return add_pointer_offset(offset(coord)); }
  __device__ TensorRef& operator+=(const Coord<Rank>& coord) { return add_coord_offset(coord); }
  __device__ TensorRef& operator-=(const Coord<Rank>& coord) { return add_pointer_offset(-offset(coord)); }
  __device__ TensorRef operator+(const Coord<Rank>& coord) const { return TensorRef(*this) += coord; }
  __device__ TensorRef operator-(const Coord<Rank>& coord) const { return TensorRef(*this) -= coord; }

  __device__ TensorRef batch(Index index) const {
    TensorRef one = *this;
    one.batch_count_ = 1;
    return one.add_pointer_offset(index * batch_stride_);
  }

  // Whether the pointer, and every stride but 1, is a multiple of this many elements.
  __device__ bool is_aligned(int elements) const {
    bool aligned = (8 * reinterpret_cast<u64>(pointer_) + bit_) % (u64(elements) * bits_of<T>) == 0;
    for (int axis = 0; axis < Rank; ++axis) aligned = aligned && (stride(axis) == 1 || stride(axis) % elements == 0);
    return aligned && (batch_count_ == 1 || batch_stride_ % elements == 0);
  }

 private:
  template <class, int>
  friend class TensorRef;

  template <class Other>
  __device__ TensorRef<Other, Rank> viewed_as() const {
    TensorRef<Other, Rank> view(const_cast<Other*>(pointer_), layout_, extent_);
    view.bit_ = bit_;
    view.batch_count_ = batch_count_;
    view.batch_stride_ = batch_stride_;
    return view;
  }

  T* pointer_ = nullptr;
  Index bit_ = 0;  // where a sub-byte tensor starts in its first byte
  Layout<Rank> layout_ = {};
  Coord<Rank> extent_ = {};
  Index batch_count_ = 1;
  Index batch_stride_ = 0;
};

}  // namespace kb
