// The asynchronous copy primitives. Each copy is done at once.
#pragma once

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
  if ((size_t(to) | size_t(from)) % bytes) kb::host::fail("a misaligned address was used in an asynchronous copy");
  memcpy(to, from, bytes - zeros);
  memset(static_cast<char*>(to) + bytes - zeros, 0, zeros);
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t) {}
