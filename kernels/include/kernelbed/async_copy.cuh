// cp.async: copies from global to shared memory that pass through no register.
#pragma once

namespace kb {

#if __CUDA_ARCH__ >= 800
constexpr bool kHasAsyncCopy = true;
#else
constexpr bool kHasAsyncCopy = false;
#endif

// One thread's copies in flight.
class AsyncCopies {
 public:
  // Copies 4, 8 or 16 aligned bytes. Unless `inside`, it writes zeros and reads nothing.
  template <int kBytes>
  __device__ void start(void* shared, const void* global, bool inside) {
    const unsigned to = __cvta_generic_to_shared(shared), read = inside ? kBytes : 0;
    if constexpr (kBytes == 16) {
      asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(read));
    } else {  // only a whole 16 bytes may pass the L1 by
      asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(global), "n"(kBytes), "r"(read));
    }
  }

  // Closes the group of copies started since the last commit.
  __device__ void commit() { asm volatile("cp.async.commit_group;"); }

  // Returns when all but the newest kPending groups have landed.
  template <int kPending>
  __device__ void wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
  }
};

}  // namespace kb
