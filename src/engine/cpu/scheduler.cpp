#include "scheduler.h"

#include <optional>
#include <utility>

#include "convoy/base/clock.h"
#include "onednn.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace convoy::cpu {
namespace {

constexpr double seconds_awake_when_idle = 300e-6;

/// Spins briefly, then lets other threads run: there may be more threads than cores.
class Backoff {
 public:
  void pause() {
    if (++count_ > 100) return std::this_thread::yield();
#ifdef __x86_64__
    _mm_pause();
#endif
  }

 private:
  int64_t count_ = 0;
};

/// Treats denormal numbers as zero while it lives. Dead units' moments decay into them, and they
/// are many times slower. Every piece runs under it, on whichever thread.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() {
    _mm_setcsr(saved_ | 0x8040);
  }
  ~FlushDenormals() {
    _mm_setcsr(saved_);
  }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

class SpinLock {
 public:
  void lock() {
    for (Backoff backoff; locked_.exchange(true, std::memory_order_acquire);) backoff.pause();
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> locked_ = false;
};

struct Piece {
  Task task;
  size_t stage;
  int64_t index;
};

}  // namespace

/// A queue of tasks, and how far the first has come.
class alignas(128) Scheduler::Stream {
 public:
  bool empty() const { return size_.load(std::memory_order_relaxed) == 0; }
  bool full() const { return size_.load(std::memory_order_relaxed) == tasks_.size(); }

  void push(const Task& task) {
    const std::lock_guard guard(lock_);
    tasks_[(first_ + size_) % tasks_.size()] = task;
    if (size_++ == 0) open_stage(0);
  }

  std::optional<Piece> take() {
    if (!has_pieces_.load(std::memory_order_relaxed)) return std::nullopt;
    const std::lock_guard guard(lock_);
    if (taken_ == pieces_) return std::nullopt;
    const Piece piece{tasks_[first_], stage_, taken_++};
    if (taken_ == pieces_) has_pieces_.store(false, std::memory_order_relaxed);
    return piece;
  }

  /// Returns whether that completed a task.
  bool finish_piece() {
    const std::lock_guard guard(lock_);
    if (++finished_ < pieces_) return false;
    const Stages* stages = tasks_[first_].stages;
    if (stages != nullptr && stage_ + 1 < stages->size()) {
      open_stage(stage_ + 1);
      return false;
    }
    first_ = (first_ + 1) % tasks_.size();
    if (--size_ > 0) open_stage(0);
    return true;
  }

 private:
  void open_stage(size_t stage) {
    const Stages* stages = tasks_[first_].stages;
    stage_ = stage;
    pieces_ = stages == nullptr ? 1 : (*stages)[stage].pieces;
    taken_ = 0;
    finished_ = 0;
    has_pieces_.store(true, std::memory_order_relaxed);
  }

  SpinLock lock_;
  std::atomic<bool> has_pieces_ = false;  // spares idle threads the lock
  std::atomic<size_t> size_ = 0;
  size_t first_ = 0;
  size_t stage_ = 0;
  int64_t pieces_ = 0;
  int64_t taken_ = 0;
  int64_t finished_ = 0;
  std::array<Task, 512> tasks_;
};

Scheduler::Scheduler(int threads, Denormals denormals) : denormals_(denormals), streams_(threads) {
  keep_onednn_on_this_thread();
  try {
    for (int i = 1; i < threads; ++i) workers_.emplace_back([this, i] { serve(i); });
  } catch (...) {
    stop();
    throw;
  }
}

Scheduler::~Scheduler() {
  stop();
}

void Scheduler::stop() {
  stopping_ = true;
  ++wake_ups_;
  wake_ups_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void Scheduler::push(int stream, const Task& task) {
  if (task.stages != nullptr && task.stages->empty()) return;
  if (streams_.at(stream).full()) drain();
  const bool was_idle = pending_tasks_++ == 0;
  streams_[stream].push(task);
  if (was_idle) {
    ++wake_ups_;
    wake_ups_.notify_all();
  }
}

void Scheduler::drain() {
  work_until_empty(0);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Scheduler::serve(int thread) {
  keep_onednn_on_this_thread();
  while (true) {
    const int seen = wake_ups_;
    if (stopping_) return;
    work_until_empty(thread);
    // The gaps within a step are shorter than a trip to sleep and back.
    const Stopwatch idle;
    for (Backoff backoff; wake_ups_ == seen && idle.seconds() < seconds_awake_when_idle;) {
      backoff.pause();
    }
    wake_ups_.wait(seen);
  }
}

void Scheduler::work_until_empty(int thread) {
  std::optional<FlushDenormals> mode;
  if (denormals_ == Denormals::flushed) mode.emplace();
  Backoff backoff;
  while (pending_tasks_ > 0 && !stopping_) {
    bool worked = run_one_piece(streams_[thread], thread);
    for (size_t i = 1; !worked && i < streams_.size() && streams_[thread].empty(); ++i) {
      worked = run_one_piece(streams_[(thread + i) % streams_.size()], thread);
    }
    if (worked) {
      backoff = {};
    } else {
      backoff.pause();
    }
  }
}

bool Scheduler::run_one_piece(Stream& stream, int thread) {
  const std::optional<Piece> piece = stream.take();
  if (!piece) return false;
  const Task& task = piece->task;
  try {
    if (task.stages != nullptr) {
      (*task.stages)[piece->stage].run(piece->index, thread);
    } else if (task.bytes > 0) {
      std::memcpy(task.to, task.from, task.bytes);
    }
  } catch (...) {
    const std::lock_guard guard(failure_mutex_);
    if (!failure_) failure_ = std::current_exception();
  }
  if (stream.finish_piece()) --pending_tasks_;
  return true;
}

}  // namespace convoy::cpu
