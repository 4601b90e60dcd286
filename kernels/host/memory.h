// Atomics, fences, cache-hinted loads and stores, and the clock.
#pragma once

extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;
extern "C" void* malloc(size_t) noexcept;
extern "C" void free(void*) noexcept;

namespace kb::host {

template <class T> struct Identity { using Type = T; };
template <class T> using Same = typename Identity<T>::Type;

// A thread that spins on an atomic must let the thread that it waits for run.
template <class T, class Update>
[[gnu::no_sanitize_thread]] T update_atomically(T* address, Update update) {
  T old = *address, updated;
  do updated = update(old);
  while (!__atomic_compare_exchange(address, &old, &updated, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  if (!__builtin_memcmp(&old, &updated, sizeof(T)) && ++running.idle_atomics % 16 == 0) yield();
  return old;
}

}  // namespace kb::host

// NVRTC has already refused the types that a GPU has no atomic for.
#define KB_ATOMIC_IN_SCOPE(name, expression, ...) \
  template <class T> T name(T* address, __VA_ARGS__) { \
    return kb::host::update_atomically(address, [&](T old) -> T { return expression; }); \
  }
#define KB_ATOMIC(name, ...) \
  KB_ATOMIC_IN_SCOPE(name, __VA_ARGS__) \
  KB_ATOMIC_IN_SCOPE(name##_block, __VA_ARGS__) \
  KB_ATOMIC_IN_SCOPE(name##_system, __VA_ARGS__)
KB_ATOMIC(atomicAdd, old + value, kb::host::Same<T> value)
KB_ATOMIC(atomicSub, old - value, kb::host::Same<T> value)
KB_ATOMIC(atomicExch, value, kb::host::Same<T> value)
KB_ATOMIC(atomicMin, value < old ? value : old, kb::host::Same<T> value)
KB_ATOMIC(atomicMax, value > old ? value : old, kb::host::Same<T> value)
KB_ATOMIC(atomicAnd, old & value, kb::host::Same<T> value)
KB_ATOMIC(atomicOr, old | value, kb::host::Same<T> value)
KB_ATOMIC(atomicXor, old ^ value, kb::host::Same<T> value)
KB_ATOMIC(atomicInc, old >= limit ? 0 : old + 1, kb::host::Same<T> limit)
KB_ATOMIC(atomicDec, old == 0 || old > limit ? limit : old - 1, kb::host::Same<T> limit)
KB_ATOMIC(atomicCAS, old == expected ? value : old, kb::host::Same<T> expected, kb::host::Same<T> value)

inline float2 atomicAdd(float2* address, float2 value) {
  return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}
inline float4 atomicAdd(float4* address, float4 value) {
  return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y), atomicAdd(&address->z, value.z),
          atomicAdd(&address->w, value.w)};
}

[[gnu::no_sanitize_thread]] inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __threadfence(); }
inline void __threadfence_block() { asm volatile("" ::: "memory"); }

#define KB_LOAD(name) template <class T> T name(const T* address) { return *address; }
#define KB_STORE(name) template <class T> void name(T* address, kb::host::Same<T> value) { *address = value; }
KB_LOAD(__ldg) KB_LOAD(__ldca) KB_LOAD(__ldcs) KB_LOAD(__ldlu)
KB_STORE(__stwb) KB_STORE(__stcg) KB_STORE(__stcs) KB_STORE(__stwt)
// These two see other blocks' writes, so a loop may spin on them.
template <class T> T __ldcg(const T* address) {
  if (++kb::host::running.idle_atomics % 1024 == 0) kb::host::yield();
  return __threadfence_block(), *address;
}
template <class T> T __ldcv(const T* address) { return __ldcg(address); }

inline void __nanosleep(unsigned) { kb::host::yield(); }
inline long long clock64() { return kb::host::nanoseconds(); }
inline clock_t clock() { return clock64(); }
