#include "convoy/run_dir/lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "convoy/base/clock.h"
#include "convoy/base/log.h"
#include "convoy/base/record.h"
#include "convoy/base/retry.h"
#include "convoy/base/subprocess.h"

namespace convoy {
namespace {

constexpr std::string_view lock_prefix = ".lock-";

Path lock_path(const Path& folder, int64_t number) {
  return folder / fmt::format("{}{}", lock_prefix, number);
}

Path stop_request_for(const Path& lock) {
  return fmt::format("{}-stop", lock);
}

void remove_lock(const Path& lock) {
  unlink(lock.c_str());
  unlink(stop_request_for(lock).c_str());
}

/// 0 where there is none.
int64_t newest_lock(const Path& folder) {
  int64_t newest = 0;
  for (const Path& entry : entries_of(folder)) {
    const std::string name = entry.filename();
    if (!name.starts_with(lock_prefix)) continue;
    const int64_t number = leading_integer(name.substr(lock_prefix.size()));
    if (entry == lock_path(folder, number)) newest = std::max(newest, number);
  }
  return newest;
}

/// Process ids can be compared where this is the same.
std::string process_space() {
  std::error_code unknown;
  return fmt::format("{} {}", trim(read_if_present("/proc/sys/kernel/random/boot_id")),
                     std::filesystem::read_symlink("/proc/self/ns/pid", unknown));
}

/// Tells a process from a later one with its id. Empty if it has ended.
std::string birth_of(int64_t process) {
  const std::string stat = read_if_present(fmt::format("/proc/{}/stat", process));
  if (stat.empty()) return "";
  const std::vector<std::string> fields = split(stat.substr(stat.rfind(')') + 2), ' ');
  return fields.at(0) == "Z" ? "" : fields.at(19);
}

/// What a lock's file holds. It is empty while the holder has not written it, and for good if the
/// holder died before.
struct Holder {
  std::string host;
  int64_t process = 0;
  std::string birth, space, job;
  CONVOY_FIELDS(host, process, birth, space, job)

  std::string name() const {
    if (process == 0) return "a process that is just starting";
    const std::string text = fmt::format("process {} on {}", process, host);
    return job.empty() ? text : fmt::format("{}, in job {}", text, job);
  }

  /// Returns nothing where the process is on another host.
  std::optional<bool> lives() const {
    return space == process_space() ? std::optional(birth_of(process) == birth) : std::nullopt;
  }
};

std::string own_identity(const std::string& job) {
  return to_json(to_tree(Holder{host_name(), getpid(), birth_of(getpid()), process_space(), job}));
}

Holder holder_of(const Path& lock) {
  try {
    return from_tree<Holder>(parse_json(read_file(lock), lock));
  } catch (const InputError&) {
    return {};
  }
}

/// 0 if it is gone. Opening the file makes NFS ask the server.
double last_touch(const Path& lock) {
  const int file = open(lock.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  struct stat status {};
  fstat(file, &status);
  close(file);
  return static_cast<double>(status.st_mtim.tv_sec) +
         1e-9 * static_cast<double>(status.st_mtim.tv_nsec);
}

/// By the clock that stamps the files, which need not agree with this machine's.
double file_system_time(const Path& folder) {
  const PendingFile probe(folder / "clock");
  return last_touch(probe.temporary());
}

bool holder_lives(const Path& lock, double stale_seconds) {
  const Holder holder = holder_of(lock);
  if (const std::optional<bool> lives = holder.lives()) return *lives;
  const double seen = last_touch(lock);
  const double wait_seconds =
      std::min(stale_seconds - (file_system_time(lock.parent_path()) - seen), stale_seconds);
  if (wait_seconds > 0) log_info("waiting to see whether {} has ended", holder.name());
  for (const Stopwatch waited; waited.seconds() < wait_seconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    if (const double touched = last_touch(lock); touched != seen) return touched != 0;
  }
  return false;
}

Path acquire(const Path& folder, const std::string& identity, double stale_seconds) {
  while (true) {
    const int64_t number = newest_lock(folder);
    const Path earlier = lock_path(folder, number);
    if (number > 0 && holder_lives(earlier, stale_seconds)) {
      throw InputError(
          "{} is in use by a live run ({}); stop it with convoy cancel, or choose another "
          "--run-dir",
          folder, holder_of(earlier).name());
    }
    Path lock = lock_path(folder, number + 1);
    if (!create_exclusively(lock)) continue;
    if (newest_lock(folder) > number + 1) {  // Others came and went while this one waited.
      remove_lock(lock);
      continue;
    }
    try {
      append_file(lock, identity);
    } catch (const WriteError&) {
      remove_lock(lock);
      throw;
    }
    unlink(stop_request_for(lock).c_str());
    remove_lock(earlier);
    return lock;
  }
}

}  // namespace

RunLock::RunLock(const Path& folder, const std::string& job, double stale_seconds)
    : identity_(own_identity(job)), lock_(acquire(folder, identity_, stale_seconds)) {
  ticker_.emplace(1, [this] { beat(); });
}

RunLock::~RunLock() {
  ticker_.reset();
  if (read_if_present(lock_) == identity_) remove_lock(lock_);
}

bool RunLock::is_held() const {
  try {
    return read_file(lock_) == identity_;
  } catch (const InputError&) {
    return false;
  } catch (const Error& outage) {
    throw WriteError(outage.what());
  }
}

void RunLock::beat() {
  try {
    seems_lost_ = !is_held();
  } catch (const WriteError&) {
    return;  // The next write will wait for the file system.
  }
  if (!seems_lost_) utimensat(AT_FDCWD, lock_.c_str(), nullptr, 0);
  if (last_touch(stop_request_for(lock_)) != 0) asked_to_stop_ = true;
}

void RunLock::require_held() const {
  if (is_held()) return;
  throw Error("the run folder was removed, or a later job has taken it over, so this run stops");
}

bool RunLock::is_asked_to_stop() const {
  if (seems_lost_) require_held();
  return asked_to_stop_;
}

std::optional<std::string> RunLock::find_holder(const Path& folder) {
  const Path lock = lock_path(folder, newest_lock(folder));
  const Holder holder = holder_of(lock);
  const bool is_fresh = unix_time() - last_touch(lock) < usual_stale_seconds;
  if (!holder.lives().value_or(is_fresh)) return std::nullopt;
  return holder.name();
}

void RunLock::ask_to_stop(const Path& folder) {
  const int64_t number = newest_lock(folder);
  if (number > 0) create_exclusively(stop_request_for(lock_path(folder, number)));
}

void RunLock::evict(const Path& folder, const std::string& job) {
  const Path lock = lock_path(folder, newest_lock(folder));
  if (!job.empty() && holder_of(lock).job == job) remove_lock(lock);
}

}  // namespace convoy
