#include "core/fork.hpp"

#include <pthread.h>

namespace tenon::detail {

int process_generation() {
  // Only a new child writes it, before it can have a second thread.
  static constinit int generation = 1;
  // A static variable's own guard would not do: a child could find it locked.
  static pthread_once_t registration = PTHREAD_ONCE_INIT;
  pthread_once(&registration, [] { pthread_atfork(nullptr, nullptr, [] { ++generation; }); });
  return generation;
}

}  // namespace tenon::detail
