// A stack of its own for each CUDA thread that has to wait, and the switch between stacks.
#pragma once

#include <stddef.h>
#include <sys/mman.h>

// Pushes the callee-saved registers, stores the stack pointer in *from, and pops them from `to`.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** from, void* to);

#if defined(__x86_64__)
asm(R"(
  .text
  .type switch_stack, @function
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");
constexpr int kFrameWords = 8, kReturnWord = 6;
#elif defined(__aarch64__)
asm(R"(
  .text
  .type switch_stack, %function
switch_stack:
  sub sp, sp, #160
  stp x19, x20, [sp, #0];  stp x21, x22, [sp, #16];  stp x23, x24, [sp, #32]
  stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64];  stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96];   stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, #0];  ldp x21, x22, [sp, #16];  ldp x23, x24, [sp, #32]
  ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64];  ldp x29, x30, [sp, #80]
  ldp d8, d9, [sp, #96];   ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  add sp, sp, #160
  ret
)");
constexpr int kFrameWords = 20, kReturnWord = 11;
#else
#error "The host device runs on x86-64 and aarch64."
#endif

class Stack {
 public:
  // A stack pointer that starts `function` when it is switched to, or null if there is no memory.
  void* start(void (*function)(), int number) {
    if (!memory_ && !map()) return nullptr;
    // Stacks end at different offsets in a page, or their busy ends would share a few sets of the CPU's cache.
    void** frame = reinterpret_cast<void**>(memory_ + kBytes - number % 61 * 64) - kFrameWords;
    for (int word = 0; word < kFrameWords; ++word) frame[word] = nullptr;
    frame[kReturnWord] = reinterpret_cast<void*>(function);
    return frame;
  }

  // Whether `address` is in the stack that the caller runs on. Device memory is fenced off much farther than this
  // looks.
  static bool holds(const void* address) {
    return size_t(address) - size_t(__builtin_frame_address(0)) < kBytes;
  }

 private:
  // A GPU thread may have 512 KiB of local memory. Only the pages that are touched cost anything.
  static constexpr size_t kGuardBytes = 64 << 10, kBytes = kGuardBytes + (640 << 10);

  bool map() {
    void* memory =
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED) return false;
    mprotect(memory, kGuardBytes, PROT_NONE);
    memory_ = static_cast<char*>(memory);
    return true;
  }

  char* memory_ = nullptr;
};
