#pragma once

#include <algorithm>
#include <atomic>
#include <future>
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

}  // namespace convoy
