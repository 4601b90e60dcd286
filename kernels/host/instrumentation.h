// The functions that the compiler's sanitizers call from a kernel. No sanitizer's own runtime is used.
#pragma once

#include "fiber.h"
#include "runtime.h"

struct MisalignedAccess {
  const char* file;
  unsigned line, column;
  const void* type;
  unsigned char log_alignment;
};

#pragma GCC visibility push(default)
extern "C" {

// A GPU keeps most local arrays in registers, where alignment means nothing.
void __ubsan_handle_type_mismatch_v1(const MisalignedAccess* access, const void* address) {
  if (Stack::holds(address)) return;
  kb::host::fail("%s:%u: misaligned address %p, which must be a multiple of %u", access->file, access->line, address,
                 1u << access->log_alignment);
}

// Older kernels pass data within a warp through volatile memory, with no barrier, and others spin on a volatile flag.
// Both work if a thread gives way before each such access.
#define KB_ACCESS(kind, bytes) \
  void __tsan_##kind##bytes(const void*) {} \
  void __tsan_unaligned_##kind##bytes(const void*) {} \
  void __tsan_unaligned_volatile_##kind##bytes(const void*) {} \
  void __tsan_volatile_##kind##bytes(const void* address) { if (!Stack::holds(address)) kb::host::yield(); }
#define KB_ACCESSES(kind) \
  KB_ACCESS(kind, 1) KB_ACCESS(kind, 2) KB_ACCESS(kind, 4) KB_ACCESS(kind, 8) KB_ACCESS(kind, 16) \
  void __tsan_##kind##_range(const void*, size_t) {}
KB_ACCESSES(read)
KB_ACCESSES(write)
void __tsan_vptr_update(const void*, const void*) {}
void __tsan_init() {}

}
#pragma GCC visibility pop
