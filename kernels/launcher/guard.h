// The way into a launcher's library, and the ways out: none of them ends the process.
#pragma once

#include <cuda_runtime_api.h>

#include <csetjmp>
#include <cstdio>
#include <new>
#include <stdexcept>

#define KB_EXPORT extern "C" __attribute__((visibility("default")))

extern "C" long __kb_launch(void* const* arguments);

namespace {

// Calls the method `what` of a Library in pipeline/device/launcher.py. The answer replaces the first number.
// False means that the method raised.
using Bed = bool (*)(const char* what, long* numbers, int count);

thread_local Bed bed;  // null outside a call
thread_local std::jmp_buf way_out;

template <class... Values>
long ask(const char* what, Values... values) {
  long numbers[] = {(long)values..., 0};
  if (bed && !bed(what, numbers, sizeof...(values))) std::longjmp(way_out, 1);
  return bed ? numbers[0] : 0;
}

// For a handler, which a jump must not leave.
void tell(const char* what, const char* text) {
  long number = (long)text;
  bed(what, &number, 1);
}

void launch_and_tell(void* const* arguments) {
  long status;
  try {
    status = __kb_launch(arguments);
  } catch (const std::invalid_argument& error) {
    return tell("declined", error.what());
  } catch (const std::bad_alloc& error) {
    return tell("declined", error.what());
  } catch (const std::exception& error) {
    return tell("threw", error.what());
  } catch (...) {
    return tell("threw", "something that is no std::exception");
  }
  if (cudaError_t error = cudaGetLastError()) ask("left_error", error, cudaGetErrorString(error));
  if (status) ask("returned", status);
}

}  // namespace

KB_EXPORT void kb_call(void* const* arguments, Bed the_bed) {
  bed = the_bed;
  cudaGetLastError();  // of an earlier call
  if (!setjmp(way_out)) launch_and_tell(arguments);
  bed = nullptr;
  std::fflush(nullptr);
}

// The linker sends the source's calls of NAME to __wrap_NAME.
extern "C" {

void __real_exit(int);
void __wrap_exit(int status) {
  const cudaError_t error = cudaPeekAtLastError();
  ask("exited", status, error ? cudaGetErrorString(error) : "");
  __real_exit(status);
}

void __real_abort();
void __wrap_abort() {
  ask("aborted");
  __real_abort();
}

void __real___assert_fail(const char*, const char*, unsigned, const char*);
void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char* function) {
  ask("asserted", condition, file, line);
  __real___assert_fail(condition, file, line, function);
}
}
