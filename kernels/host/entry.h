// Turns a __global__ function into what the runtime calls.
#pragma once

// The linker makes each `extern __shared__` array another name for this one.
extern "C" {
KB_EXPORT __align__(1024) thread_local char kernelbed_dynamic_shared[kb::host::kDynamicSharedBytes];
}

// An address in shared memory fits 32 bits, and has the alignment of the pointer.
constexpr size_t __kernelbed_dynamic_offset = 1 << 24;
inline size_t __cvta_generic_to_shared(const void* pointer) {
  return static_cast<const char*>(pointer) - kernelbed_dynamic_shared + __kernelbed_dynamic_offset;
}
inline void* __cvta_shared_to_generic(size_t address) {
  return kernelbed_dynamic_shared + (address - __kernelbed_dynamic_offset);
}

namespace kb::host {

struct Symbol {
  const volatile void* address;
  size_t bytes;
};

template <int... Indices>
struct Sequence {};
template <int Count, int... Indices>
struct Counting : Counting<Count - 1, Count - 1, Indices...> {};
template <int... Indices>
struct Counting<0, Indices...> : Sequence<Indices...> {};

template <auto Entry, class... Parameters, int... Indices>
void start_each_thread(void (*)(Parameters...), const void* const* arguments, Sequence<Indices...>) {
  while (running.unstarted) {
    const int thread = running.thread = running.next;
    --running.unstarted, running.next += running.step;
    threadIdx = running.thread_indices[thread];
    Entry(*static_cast<Parameters*>(const_cast<void*>(arguments[Indices]))...);
    running.exited[thread] = true;
  }
}

template <auto Entry, class... Parameters>
constexpr Kernel describe(void (*)(Parameters...)) {
  return {[](const void* const* arguments) {
            start_each_thread<Entry>(Entry, arguments, Counting<sizeof...(Parameters)>());
          },
          [] { return +kernelbed_dynamic_shared; }};
}

}  // namespace kb::host

#define KB_HOST_ENTRY(...) \
  extern "C" KB_EXPORT const auto kernelbed_entry = __kernelbed_describe<__VA_ARGS__>;
#define KB_HOST_SYMBOL(number, ...) \
  extern "C" KB_EXPORT const __kernelbed_symbol kernelbed_symbol_##number = {&__VA_ARGS__, sizeof(__VA_ARGS__)};

// Reserved names, as the two macros are used after the source's own macros are defined.
template <auto Entry>
constexpr kb::host::Kernel __kernelbed_describe = kb::host::describe<Entry>(Entry);
using __kernelbed_symbol = kb::host::Symbol;
