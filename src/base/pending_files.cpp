#include "pending_files.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <set>

#include "convoy/base/files.h"

namespace convoy {
namespace {

std::atomic_flag pending_paths_are_busy;
auto* const pending_paths = new std::set<const char*>;  // A signal may come while statics go.

/// A lock that a handler may take too, since no handler runs on the thread that holds it.
class PendingPathsLock {
 public:
  PendingPathsLock() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &earlier_);
    while (pending_paths_are_busy.test_and_set()) {
    }
  }
  ~PendingPathsLock() {
    pending_paths_are_busy.clear();
    pthread_sigmask(SIG_SETMASK, &earlier_, nullptr);
  }
  PendingPathsLock(const PendingPathsLock&) = delete;
  PendingPathsLock& operator=(const PendingPathsLock&) = delete;

 private:
  sigset_t earlier_{};
};

}  // namespace

void note_pending_file(const char* path) {
  std::set<const char*> entry{path};  // A handler may hold the heap's lock, so not under ours.
  const PendingPathsLock lock;
  pending_paths->merge(entry);
}

void forget_pending_file(const char* path) {
  std::set<const char*>::node_type entry;  // Likewise.
  const PendingPathsLock lock;
  entry = pending_paths->extract(path);
}

void discard_own_pending_files() {
  const PendingPathsLock lock;
  for (const char* path : *pending_paths) unlink(path);
}

}  // namespace convoy
