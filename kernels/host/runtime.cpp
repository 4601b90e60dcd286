// The host device's runtime, built once: it hands a grid's blocks to CPU threads, and turns faults into messages.
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "block.h"
#include "instrumentation.h"

__thread uint3 threadIdx KB_FAST_TLS, blockIdx KB_FAST_TLS;
__thread dim3 blockDim KB_FAST_TLS, gridDim KB_FAST_TLS;

namespace kb::host {

__thread Running running KB_FAST_TLS = {};

// Mirrored by _Request in host.py.
struct Request {
  const Kernel* kernel;
  const void* const* arguments;
  dim3 grid, block;
  int shared_bytes;
  int cores;
  int resident_blocks;
  int cooperative;
  char error[512];
};

namespace {

constexpr int kMostWorkers = 256;
constexpr int kPoison = 0xff;  // a NaN in every floating-point type
constexpr double kSecondsWorthAThread = 300e-6;
constexpr int kFaults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

// A CPU thread's memory, kept from one launch to the next.
struct Worker {
  Block block;
  pthread_t thread;
  char signal_stack[64 << 10];
};

pthread_mutex_t one_launch = PTHREAD_MUTEX_INITIALIZER, lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t grid_moved = PTHREAD_COND_INITIALIZER;
Worker* workers[kMostWorkers];
struct sigaction earlier_handlers[NSIG];

struct Launch {
  Request* request;
  unsigned long long blocks, next_block;
  int workers;
  bool failed;
  unsigned long long blocks_at_barrier, blocks_exited, barriers_passed;
  uint3 thread_indices[kMostThreads];
} launch;

bool has_failed() { return __atomic_load_n(&launch.failed, __ATOMIC_RELAXED); }

double seconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

// Only the first failure of a launch is kept.
void record_failure(const char* cause, bool in_thread) {
  if (__atomic_exchange_n(&launch.failed, true, __ATOMIC_SEQ_CST)) return;
  const uint3 b = blockIdx, t = threadIdx;
  char thread[64] = "";
  if (in_thread) snprintf(thread, sizeof thread, ", thread (%u, %u, %u)", t.x, t.y, t.z);
  snprintf(launch.request->error, sizeof launch.request->error, "%s, in block (%u, %u, %u)%s", cause, b.x, b.y, b.z,
           thread);
}

void on_fault(int signal, siginfo_t* info, void*) {
  if (!block) {  // not a kernel's: it happens again on return, for whoever handled it before
    sigaction(signal, &earlier_handlers[signal], nullptr);
    return;
  }
  if (signal == SIGFPE) fail("an integer was divided by zero");
  if (signal == SIGILL || signal == SIGTRAP)
    fail("an illegal instruction was encountered: the kernel's behaviour is undefined here");
  if (info->si_code == SI_KERNEL) fail("an illegal memory access was encountered");  // the CPU gives no address
  fail("an illegal memory access was encountered at address %p", info->si_addr);
}

// This CPU thread's copy of the kernel's __shared__ variables, which are its library's thread-local storage.
class SharedMemory {
 public:
  SharedMemory() : dynamic_(launch.request->kernel->dynamic_shared()) { dl_iterate_phdr(find_storage, this); }

  void poison() const {
    char* const after_dynamic = dynamic_ + kDynamicSharedBytes;
    memset(start_, kPoison, guard() + kSharedGuardBytes - start_);
    memset(after_dynamic, kPoison, end_ - after_dynamic);
  }

  void check_guard() const {
    if (guard()[0] == char(kPoison) && !memcmp(guard(), guard() + 1, kSharedGuardBytes - 1)) return;
    char cause[128];
    snprintf(cause, sizeof cause, "an illegal memory access: a write past the %d bytes of dynamic shared memory",
             launch.request->shared_bytes);
    record_failure(cause, false);
  }

 private:
  char* guard() const { return dynamic_ + launch.request->shared_bytes; }

  static int find_storage(dl_phdr_info* library, size_t, void* self) {
    SharedMemory& shared = *static_cast<SharedMemory*>(self);
    shared.start_ = shared.end_ = static_cast<char*>(library->dlpi_tls_data);
    for (int segment = 0; segment < library->dlpi_phnum; ++segment)
      if (library->dlpi_phdr[segment].p_type == PT_TLS) shared.end_ += library->dlpi_phdr[segment].p_memsz;
    return shared.start_ && shared.start_ <= shared.dynamic_ && shared.dynamic_ < shared.end_;
  }

  char *dynamic_, *start_, *end_;
};

void* work(void* worker);

// Adds CPU threads until there are `wanted`.
void recruit(unsigned long long wanted) {
  pthread_mutex_lock(&lock);
  while (launch.workers < int(wanted < kMostWorkers ? wanted : kMostWorkers)) {
    Worker*& worker = workers[launch.workers];
    if (!worker) worker = static_cast<Worker*>(calloc(1, sizeof(Worker)));
    if (!worker || pthread_create(&worker->thread, nullptr, work, worker)) {
      if (launch.request->cooperative) record_failure("the system refused a CPU thread for each block", false);
      break;
    }
    ++launch.workers;
  }
  pthread_mutex_unlock(&lock);
}

void leave_grid() {
  pthread_mutex_lock(&lock);
  ++launch.blocks_exited;
  pthread_cond_broadcast(&grid_moved);
  pthread_mutex_unlock(&lock);
}

void* work(void* self) {
  Worker& worker = *static_cast<Worker*>(self);
  const Request& request = *launch.request;
  const dim3 grid = request.grid, size = request.block;
  stack_t signal_stack = {worker.signal_stack, 0, sizeof worker.signal_stack}, earlier_stack;
  sigaltstack(&signal_stack, &earlier_stack);
  gridDim = grid, blockDim = size, running.thread_indices = launch.thread_indices;
  const SharedMemory shared;
  const double start = seconds();
  bool may_recruit = &worker == workers[0];

  for (unsigned long long rank;
       !has_failed() && (rank = __atomic_fetch_add(&launch.next_block, 1, __ATOMIC_RELAXED)) < launch.blocks;) {
    blockIdx = {unsigned(rank % grid.x), unsigned(rank / grid.x % grid.y), unsigned(rank / grid.x / grid.y)};
    shared.poison();
    block = &worker.block;
    block->run(*request.kernel, request.arguments, size.x * size.y * size.z, rank % 2);
    block = nullptr;
    shared.check_guard();
    if (request.cooperative) leave_grid();
    if (may_recruit && seconds() - start > kSecondsWorthAThread) {
      const unsigned long long left = launch.blocks - rank - 1;
      recruit(left < unsigned(request.cores) ? left : request.cores);
      may_recruit = false;
    }
  }
  if (request.cooperative && has_failed()) leave_grid();
  sigaltstack(&earlier_stack, nullptr);
  return nullptr;
}

void run_grid(Request& request) {
  launch.request = &request;
  launch.blocks = 1ull * request.grid.x * request.grid.y * request.grid.z;
  launch.next_block = launch.blocks_at_barrier = launch.blocks_exited = 0;
  launch.workers = 1, launch.failed = false;
  uint3* index = launch.thread_indices;
  for (unsigned z = 0; z < request.block.z; ++z)
    for (unsigned y = 0; y < request.block.y; ++y)
      for (unsigned x = 0; x < request.block.x; ++x) *index++ = {x, y, z};

  static Worker caller;
  workers[0] = &caller;
  if (request.cooperative) recruit(launch.blocks);
  work(&caller);
  for (int joined = 1; joined < __atomic_load_n(&launch.workers, __ATOMIC_SEQ_CST); ++joined)
    pthread_join(workers[joined]->thread, nullptr);
}

}  // namespace

Votes block_barrier(bool vote) { return block->barrier(vote); }
void tile_barrier(int first, int count) { block->tile_barrier(first, count); }
void warp_barrier(unsigned mask) { block->collective(mask, nullptr, 0, 0, nullptr); }
unsigned converged_lanes() { return block->converged_lanes(__builtin_return_address(0)); }
void yield() { block->yield(); }
long long nanoseconds() { return seconds() * 1e9; }

void warp_shuffle(unsigned mask, const void* mine, int bytes, int source_lane, void* theirs) {
  block->collective(mask, mine, bytes, source_lane, theirs);
}

unsigned warp_gather(unsigned mask, const void* mine, int bytes, void* all32) {
  return block->collective(mask, mine, bytes, Block::kEveryLane, all32);
}

void grid_barrier() {
  if (!launch.request->cooperative)
    fail("a grid can synchronize only in a cooperative launch (kernel.cooperative: true)");
  static __thread int waiting KB_FAST_TLS;
  waiting = 0;
  block_barrier(false);
  if (!waiting++) {  // the first thread to go on waits for the whole block, as no other runs meanwhile
    pthread_mutex_lock(&lock);
    const unsigned long long barrier = launch.barriers_passed;
    if (++launch.blocks_at_barrier == launch.blocks) {
      launch.blocks_at_barrier = 0, ++launch.barriers_passed;
      pthread_cond_broadcast(&grid_moved);
    }
    while (barrier == launch.barriers_passed && !launch.blocks_exited && !has_failed())
      pthread_cond_wait(&grid_moved, &lock);
    const bool passed = barrier != launch.barriers_passed;
    pthread_mutex_unlock(&lock);
    if (!passed) fail("deadlock: the grid's barrier waits for a block that has exited");
  }
  block_barrier(false);
}

void wait_for_other_blocks() {
  if (has_failed()) block->abandon();
  const int workers = __atomic_load_n(&launch.workers, __ATOMIC_RELAXED);
  if (__atomic_load_n(&launch.next_block, __ATOMIC_RELAXED) < launch.blocks &&
      workers < launch.request->resident_blocks)
    recruit(workers + 1);
  sched_yield();
}

void fail(const char* format, ...) {
  char cause[400];
  va_list values;
  va_start(values, format);
  vsnprintf(cause, sizeof cause, format, values);
  va_end(values);
  record_failure(cause, true);
  block->abandon();
}

// Returns whether the kernel ran to its end. If not, request->error says why.
extern "C" __attribute__((visibility("default"))) bool kernelbed_launch(Request* request) {
  pthread_mutex_lock(&one_launch);
  struct sigaction handler = {};
  handler.sa_sigaction = on_fault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // the handler leaves by a stack switch
  for (int signal : kFaults) sigaction(signal, &handler, &earlier_handlers[signal]);
  run_grid(*request);
  for (int signal : kFaults) sigaction(signal, &earlier_handlers[signal], nullptr);
  fflush(stdout);
  const bool finished = !launch.failed;
  pthread_mutex_unlock(&one_launch);
  return finished;
}

}  // namespace kb::host
