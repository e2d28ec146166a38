#include "convoy/run_dir/lock.h"

#include <atomic>
#include <latch>
#include <thread>

#include "convoy/base/error.h"
#include "support/catch.h"
#include "support/scratch.h"

using namespace convoy;

namespace {

/// As a run on another host leaves it.
Path plant_lock(const ScratchFolder& folder) {
  write_file(folder / ".lock-1",
             R"({"host": "far", "process": 1, "birth": "1", "space": "elsewhere", "job": "12"})");
  return folder / ".lock-1";
}

}  // namespace

TEST_CASE("a lock on another host counts while it is touched, and no longer") {
  const ScratchFolder folder;
  const Path lock = plant_lock(folder);
  {
    const std::jthread holder([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        std::filesystem::last_write_time(lock, std::filesystem::file_time_type::clock::now());
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
    });
    CHECK_THROWS_AS(RunLock(folder.path(), ""), InputError);
    CHECK(RunLock::find_holder(folder.path()) == "process 1 on far, in job 12");
  }
  const RunLock taken(folder.path(), "13", 0.2);
  CHECK_NOTHROW(taken.require_held());
  CHECK_FALSE(std::filesystem::exists(lock));
}

TEST_CASE("of many who find a stale lock at once, one takes it") {
  constexpr int count = 8;
  const ScratchFolder folder;
  std::filesystem::last_write_time(
      plant_lock(folder), std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
  std::atomic<int> holders = 0;
  std::latch all_have_tried(count);
  std::vector<std::jthread> rivals(count);
  for (std::jthread& rival : rivals) {
    rival = std::jthread([&] {
      try {
        const RunLock lock(folder.path(), "");
        ++holders;
        all_have_tried.arrive_and_wait();
      } catch (const InputError&) {
        all_have_tried.count_down();
      }
    });
  }
  rivals.clear();
  CHECK(holders == 1);
}

TEST_CASE("only the lock of the named job is evicted, and its holder then stops") {
  const ScratchFolder folder;
  const RunLock first(folder.path(), "12");
  RunLock::evict(folder.path(), "11");
  CHECK_NOTHROW(first.require_held());
  RunLock::evict(folder.path(), "12");
  const RunLock second(folder.path(), "13");
  CHECK_THROWS_AS(first.require_held(), Error);
  CHECK_NOTHROW(second.require_held());
}
