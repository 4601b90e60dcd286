// What pipeline/device/host/interpreter.py calls.
#include <cstdio>

#include "core/machine.h"

using namespace ptx;

namespace {

thread_local std::string last_message;

std::vector<std::string> strings(const char* const* until_null) {
  std::vector<std::string> all;
  while (*until_null) all.emplace_back(*until_null++);
  return all;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Why the last load or launch of this thread failed.
const char* ptx_message() { return last_message.c_str(); }

Program* ptx_load(const char* ptx, const char* entry, const char* const* library_folders, const char* const* symbols,
                  bool spaces_shared) {
  try {
    return new Program(ptx, entry, strings(library_folders), strings(symbols), spaces_shared);
  } catch (const Unsupported& unsupported) {
    last_message = unsupported.message;
  } catch (const std::bad_alloc&) {
    last_message = "this kernel, whose variables do not fit in memory";
  }
  return nullptr;
}

void ptx_unload(Program* program) { delete program; }

u32 ptx_required_cluster(const Program* program, int axis) { return program->required_cluster[axis]; }

u8* ptx_symbol(const Program* program, const char* name, u64* bytes) {
  const Storage* variable = program->variable(name);
  *bytes = variable ? variable->bytes : 0;
  return variable ? variable->data : nullptr;
}

// The program holds the parameters, so it runs one launch at a time.
bool ptx_launch(const Program* program, const Geometry* geometry, const char* const* arguments, const u64* sizes,
                Observer* observer) {
  for (const Program::Parameter& parameter : program->parameters)
    memcpy(parameter.data, *arguments++, lesser<u64>(parameter.bytes, *sizes++));
  last_message.clear();
  try {
    launch_kernel(*program, *geometry, observer);
  } catch (const Fault& fault) {
    last_message = fault.message;
  }
  fflush(stdout);
  return last_message.empty();
}

Observer* ptx_observe(const char* kind, const void* settings) { return ObserverKind::make(kind, settings); }

const char* ptx_report(const Observer* observer) { return (last_message = observer->report()).c_str(); }

void ptx_announce(Observer* observer, u64 address, u64 bytes, bool writes) {
  observer->accessed_by_host(address, bytes, writes);
}

void ptx_dismiss(Observer* observer) { delete observer; }

void ptx_add_allocation(u64 start, u64 bytes) { add_region({start, bytes, Space::global}); }

void ptx_remove_allocation(u64 start) { remove_region(start); }
}
#pragma GCC visibility pop
