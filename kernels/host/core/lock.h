// What <mutex> offers, without its time to compile.
#pragma once

#include <pthread.h>

namespace ptx {

struct Mutex {
  pthread_mutex_t native = PTHREAD_MUTEX_INITIALIZER;
};

class Lock {
 public:
  explicit Lock(Mutex& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_.native); }
  Lock(const Lock&) = delete;
  ~Lock() { pthread_mutex_unlock(&mutex_.native); }

 private:
  Mutex& mutex_;
};

}  // namespace ptx
