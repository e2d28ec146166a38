#include "convoy/base/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "convoy/base/error.h"
#include "convoy/base/files.h"
#include "convoy/base/poll.h"

namespace convoy {
namespace {

/// A file and not a pipe, which would stay open as long as the daemon that Torque's qsub leaves.
class Capture {
 public:
  Capture() : number_(memfd_create("output", MFD_CLOEXEC)) {
    if (number_ < 0) throw Error("cannot capture a program's output: {}", std::strerror(errno));
  }
  ~Capture() { close(number_); }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  int number() const { return number_; }
  std::string text() const { return read_file(fmt::format("/proc/self/fd/{}", number_)); }

 private:
  int number_;
};

std::vector<char*> environment_without(const std::vector<std::string>& hidden) {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto hides = [&](const std::string& start) {
      return std::string_view(*entry).starts_with(start);
    };
    if (std::ranges::none_of(hidden, hides)) kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

/// Returns an error number, or 0.
int spawn(std::vector<std::string> command, const std::vector<std::string>& hidden, int output,
          int errors, pid_t& child, const posix_spawnattr_t* attributes = nullptr) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  const int error = posix_spawnp(&child, words[0], &actions, attributes, words.data(),
                                 environment_without(hidden).data());
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

ProgramResult run_program(const std::vector<std::string>& command, double seconds,
                          const std::vector<std::string>& hidden) {
  const Capture output;
  const Capture errors;
  pid_t child = 0;
  if (const int error = spawn(command, hidden, output.number(), errors.number(), child)) {
    return {127, "", fmt::format("cannot run {}: {}", command.at(0), std::strerror(error))};
  }
  int status = 0;
  if (!poll_until(seconds, [&] { return waitpid(child, &status, WNOHANG) != 0; })) {
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return {128 + SIGKILL, "", fmt::format("{} gave no answer in {} s", command[0], seconds)};
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output.text(),
          std::string(trim(errors.text()))};
}

bool start_detached(const std::vector<std::string>& command) {
  const Capture unread;
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = spawn(command, {}, unread.number(), unread.number(), child, &attributes);
  posix_spawnattr_destroy(&attributes);
  return error == 0;
}

std::string folder_of_program(const std::string& name) {
  for (const std::string& folder : split(environment("PATH"), ':')) {
    if (folder.starts_with('/') && access(fmt::format("{}/{}", folder, name).c_str(), X_OK) == 0)
      return folder;
  }
  return "";
}

std::string shell_quote(const std::string& text) {
  if (!text.empty() && has_only(text, "_-+=/.,:@%")) return text;
  return fmt::format("'{}'", replace_all(text, "'", R"('\'')"));
}

std::string shell_line(const std::vector<std::string>& command) {
  return join(transformed(command, shell_quote), " ");
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace convoy
