// Blocks, grids, tiles of up to a warp, and coalesced groups.
#pragma once

namespace cooperative_groups {

// The threads of a block that are `count` neighbours from `first` on.
class thread_group {
 public:
  thread_group(unsigned first, unsigned count) : first_(first), count_(count) {}
  unsigned thread_rank() const { return kb::host::running.thread - first_; }
  unsigned num_threads() const { return count_; }
  unsigned size() const { return count_; }
  void sync() const { kb::host::tile_barrier(first_, count_); }

 private:
  unsigned first_, count_;
};

struct thread_block : thread_group {
  thread_block() : thread_group(0, num_threads()) {}
  static unsigned thread_rank() { return kb::host::running.thread; }
  static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned size() { return num_threads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
  static dim3 group_dim() { return blockDim; }
  static void sync() { __syncthreads(); }
};

struct grid_group {
  static unsigned long long block_rank() {
    return (1ull * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  }
  static unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
  static unsigned long long thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
  static unsigned long long num_threads() { return num_blocks() * thread_block::size(); }
  static unsigned long long size() { return num_threads(); }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
  static dim3 group_dim() { return gridDim; }
  static void sync() { kb::host::grid_barrier(); }
};

// Some lanes of a warp.
class coalesced_group {
 public:
  explicit coalesced_group(unsigned lanes, unsigned parent_rank = 0, unsigned parent_size = 0)
      : lanes_(lanes), meta_rank_(parent_rank / size()), meta_size_(max(1u, (parent_size + size() - 1) / size())) {}
  unsigned thread_rank() const { return __popc(lanes_ & ((1u << kb::host::lane()) - 1)); }
  unsigned num_threads() const { return __popc(lanes_); }
  unsigned size() const { return num_threads(); }
  unsigned meta_group_rank() const { return meta_rank_; }
  unsigned meta_group_size() const { return meta_size_; }
  void sync() const { __syncwarp(lanes_); }

  template <class T> T shfl(T value, int rank) const { return from_rank(value, rank % size()); }
  template <class T> T shfl_up(T value, int distance) const { return from_rank(value, thread_rank() - distance); }
  template <class T> T shfl_down(T value, int distance) const { return from_rank(value, thread_rank() + distance); }
  template <class T> T shfl_xor(T value, int bits) const { return from_rank(value, thread_rank() ^ bits); }
  int any(int vote) const { return __any_sync(lanes_, vote); }
  int all(int vote) const { return __all_sync(lanes_, vote); }
  unsigned ballot(int vote) const { return by_rank(__ballot_sync(lanes_, vote)); }
  template <class T> unsigned match_any(T value) const { return by_rank(__match_any_sync(lanes_, value)); }
  template <class T>
  coalesced_group with_same(T label) const {
    return coalesced_group(__match_any_sync(lanes_, label));
  }

 private:
  template <class T>
  T from_rank(T value, unsigned rank) const {
    unsigned rest = lanes_;
    for (rank = rank < size() ? rank : thread_rank(); rank; --rank) rest &= rest - 1;
    return kb::host::shuffle(lanes_, value, __builtin_ctz(rest));
  }

  unsigned by_rank(unsigned by_lane) const {
    unsigned bits = 0;
    for (unsigned rest = lanes_, rank = 0; rest; rest &= rest - 1, ++rank)
      bits |= (by_lane >> __builtin_ctz(rest) & 1) << rank;
    return bits;
  }

  unsigned lanes_, meta_rank_, meta_size_;
};

template <unsigned Size, class Parent = void>
struct thread_block_tile : thread_block_tile<Size> {};

template <unsigned Size>
struct thread_block_tile<Size, void> : coalesced_group {
  static_assert(Size <= 32, "a tile of more than one warp");
  thread_block_tile(unsigned parent_rank, unsigned parent_size)
      : coalesced_group(~0u >> (32 - Size) << (kb::host::lane() & -Size), parent_rank, parent_size) {}
  static unsigned thread_rank() { return thread_block::thread_rank() % Size; }
  static constexpr unsigned num_threads() { return Size; }
  static constexpr unsigned size() { return Size; }
  operator thread_group() const { return {thread_block::thread_rank() & -Size, Size}; }
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline thread_block_tile<1> this_thread() { return {0, 1}; }
[[gnu::always_inline]] inline coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }

template <unsigned Size, class Parent>
thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return {{parent.thread_rank(), parent.size()}};
}
inline thread_group tiled_partition(const thread_group&, unsigned size) {
  return {thread_block::thread_rank() & -size, size};
}
template <class T>
coalesced_group labeled_partition(const coalesced_group& group, T label) {
  return group.with_same(label);
}
inline coalesced_group binary_partition(const coalesced_group& group, bool side) { return group.with_same(side); }
template <class Group> void sync(const Group& group) { group.sync(); }

#define KB_OPERATION_TYPE(name, expression) \
  template <class T> struct name { T operator()(T a, T b) const { return expression; } };
KB_OPERATION_TYPE(plus, a + b) KB_OPERATION_TYPE(less, b < a ? b : a) KB_OPERATION_TYPE(greater, a < b ? b : a)
KB_OPERATION_TYPE(bit_and, a & b) KB_OPERATION_TYPE(bit_or, a | b) KB_OPERATION_TYPE(bit_xor, a ^ b)

template <class T, class Operation = plus<T>>
T inclusive_scan(const coalesced_group& group, T value, Operation operation = {}) {
  for (unsigned distance = 1; distance < group.size(); distance *= 2) {
    const T earlier = group.shfl_up(value, distance);
    if (group.thread_rank() >= distance) value = operation(earlier, value);
  }
  return value;
}

template <class T, class Operation = plus<T>>
T exclusive_scan(const coalesced_group& group, T value, Operation operation = {}) {
  const T earlier = group.shfl_up(inclusive_scan(group, value, operation), 1);
  return group.thread_rank() ? earlier : T{};
}

template <class T, class Operation>
T reduce(const coalesced_group& group, T value, Operation operation) {
  if (group.size() & (group.size() - 1)) return group.shfl(inclusive_scan(group, value, operation), group.size() - 1);
  for (unsigned bits = group.size() / 2; bits; bits /= 2) value = operation(value, group.shfl_xor(value, bits));
  return value;
}

// The copy is done at once.
template <class Group>
void memcpy_async(const Group& group, void* to, const void* from, size_t bytes) {
  for (size_t at = group.thread_rank(); at < bytes; at += group.size()) ((char*)to)[at] = ((const char*)from)[at];
}
template <class Group> void wait(const Group& group) { group.sync(); }
template <unsigned Stages, class Group> void wait_prior(const Group& group) { group.sync(); }

}  // namespace cooperative_groups
