// Keeps two live runs out of one folder, without flock, which many cluster file systems lack.
//
// The holder creates .lock-<N> exclusively, and touches it every second. It counts as gone when its
// process is, or, seen from another host, when the touches have stopped. The next holder then takes
// N + 1, so of two who try only one succeeds. A holder that was merely suspended finds its file
// gone, and stops.
#pragma once

#include <atomic>
#include <optional>

#include "convoy/base/files.h"
#include "convoy/base/ticker.h"

namespace convoy {

class RunLock {
 public:
  /// `job` is the number of the scheduler's job, if any. After a crash on another host this waits
  /// up to `stale_seconds` to be sure. Throws InputError if a live run holds the folder.
  RunLock(const Path& folder, const std::string& job, double stale_seconds = usual_stale_seconds);
  ~RunLock();
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;

  /// Throws Error if the lock has been taken away. Call it before each write.
  void require_held() const;

  /// The answer is up to a second old, and cheap enough for each step. It throws like
  /// require_held().
  bool is_asked_to_stop() const;

  /// Returns a text such as "process 812 on node7", unless the folder seems free. It does not wait.
  static std::optional<std::string> find_holder(const Path& folder);

  static void ask_to_stop(const Path& folder);

  /// Frees a lock of a job that has ended. Any of its ranks that the scheduler missed then stop.
  static void evict(const Path& folder, const std::string& job);

  static constexpr double usual_stale_seconds = 30;

 private:
  /// Throws WriteError where the file system does not tell.
  bool is_held() const;
  void beat();

  std::string identity_;
  Path lock_;
  std::atomic<bool> seems_lost_ = false;
  std::atomic<bool> asked_to_stop_ = false;
  std::optional<Ticker> ticker_;
};

}  // namespace convoy
