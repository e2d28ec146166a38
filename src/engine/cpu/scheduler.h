// Streams of stages, and the threads that work through them.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>

#include "stage.h"

namespace convoy::cpu {

/// Either stages to run, or a copy.
struct Task {
  const Stages* stages = nullptr;
  void* to = nullptr;
  const void* from = nullptr;
  int64_t bytes = 0;
};

enum class Denormals { flushed, kept };

/// Thread i serves stream i, so a micro-batch stays in one core's cache and threads seldom wait for
/// each other. A thread whose stream is empty takes pieces from the others. Thread 0 is the caller,
/// which works while it waits.
class Scheduler {
 public:
  Scheduler(int threads, Denormals denormals);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  void push(int stream, const Task& task);

  /// Returns when all streams are empty, and rethrows the first exception of any piece.
  void drain();

 private:
  class Stream;

  void stop();
  void serve(int thread);
  void work_until_empty(int thread);
  bool run_one_piece(Stream& stream, int thread);

  Denormals denormals_;
  std::vector<Stream> streams_;
  std::atomic<int> pending_tasks_ = 0;
  std::atomic<int> wake_ups_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace convoy::cpu
