#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <vector>

#include "convoy/base/shape.h"

namespace convoy {

/// Calls work(index) for each of `indices`, on the caller's thread and `threads` - 1 more. Rethrows
/// an exception once all have stopped.
template <class Work>
void parallel_for(Range indices, int threads, const Work& work) {
  std::atomic<int64_t> next = indices.begin;
  const auto drain = [&] {
    for (int64_t index = next++; index < indices.end; index = next++) work(index);
  };
  std::vector<std::future<void>> others;
  for (int64_t i = 1; i < std::min<int64_t>(threads, indices.size()); ++i) {
    others.push_back(std::async(std::launch::async, drain));
  }
  drain();
  for (std::future<void>& other : others) other.get();
}

/// Calls work(index) for `count` indices on that many `threads`, and finish(index, a future with
/// its result) for one at a time, in their order. A thread holds one result at most. An exception
/// from finish() ends all, and is rethrown.
template <class Work, class Finish>
void parallel_in_order(int64_t count, int threads, const Work& work, const Finish& finish) {
  std::mutex mutex;
  std::condition_variable turn_has_changed;
  int64_t turn = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  parallel_for({0, count}, threads, [&](int64_t index) {
    if (has_failed) return;
    auto result = std::async(std::launch::deferred, work, index);
    result.wait();
    std::unique_lock lock(mutex);
    turn_has_changed.wait(lock, [&] { return turn == index || has_failed; });
    try {
      if (!has_failed) finish(index, result);
    } catch (...) {
      failure = std::current_exception();
      has_failed = true;
    }
    ++turn;
    turn_has_changed.notify_all();
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace convoy
