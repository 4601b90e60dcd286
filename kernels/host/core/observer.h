// How a tool watches a launch. A watched launch runs on one CPU thread, and the same way every time.
#pragma once

#include "program.h"

namespace ptx {

class Cluster;
struct Launch;

enum class Access : u8 { read, write, volatile_read, volatile_write, atomic, async_read, async_write, mbarrier };
using Pointers = std::array<u8*, kLanes>;

inline bool writes(Access access) {
  return access != Access::read && access != Access::volatile_read && access != Access::async_read;
}

enum class Sync : u8 {
  warp,      // the lanes have met in a warp operation
  arrive,    // at a barrier of any kind,
  complete,  // whose phase ends,
  pass,      // and lets the lanes through
  commit,    // a group of asynchronous operations
  wait,      // for all but the newest groups; the instruction's detail is how many
  fence,
  exit,
};

struct Observer {
  virtual ~Observer() = default;
  // May first choose the launch's clusters, and may catch its Fault.
  virtual void run(Launch& launch);
  virtual void started(const Cluster&) {}
  virtual void finished(const Cluster&) {}
  // Before each instruction. `lanes` are those of the `active` whose guard holds, and may be none.
  virtual void executing(const Warp&, const Instruction&, Mask /*active*/, Mask /*lanes*/) {}
  // Before the memory is touched. An instruction may make many accesses.
  virtual void accessed(const Warp&, const Instruction&, Mask /*lanes*/, const Pointers&, u64 /*bytes*/, Access) {}
  // Before a launcher copies or sets memory, between launches.
  virtual void accessed_by_host(u64 /*address*/, u64 /*bytes*/, bool /*writes*/) {}
  virtual void synchronized(const Warp&, const Instruction&, Mask /*lanes*/, Sync, const void* /*barrier*/) {}
  // Whether a wgmma is to take `Launch::unwritten` for 8 rows of A. It reads those in that lane, and B in lane 0.
  virtual bool spoils(const Warp&, const Instruction&, int /*lane*/) { return false; }
  virtual std::string report() const = 0;  // JSON, of all the launches so far
};

// A file offers its observer by defining one of these.
struct ObserverKind {
  using Make = Observer* (*)(const void* settings);

  ObserverKind(Name name, Make make);
  static Observer* make(Name name, const void* settings);  // or null
};

std::string json_string(Name characters);

}  // namespace ptx
