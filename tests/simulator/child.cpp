#include "child.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "support/scratch.h"

namespace convoy::simulator_test {
namespace {

constexpr unsigned limit_seconds = 30;

[[noreturn]] void be_child(const std::function<void()>& program, const Environment& environment,
                           const Path& output) {
  const int file = open(output.c_str(), O_WRONLY | O_APPEND);
  dup2(file, STDOUT_FILENO);
  dup2(file, STDERR_FILENO);
  for (const int number : {SIGSEGV, SIGABRT}) std::signal(number, SIG_DFL);  // Catch2 has them.
  alarm(limit_seconds);
  for (const auto& [name, value] : environment) {
    setenv(("CONVOY_SIM_" + name).c_str(), value.c_str(), 1);
  }
  try {
    program();
  } catch (const std::exception& error) {
    std::printf("%s\n", error.what());
    std::exit(1);
  }
  std::exit(0);
}

std::string describe_ending(int status) {
  if (status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)) return "";
  return WIFEXITED(status) ? "exit " + std::to_string(WEXITSTATUS(status))
                           : "signal " + std::to_string(WTERMSIG(status));
}

}  // namespace

std::string run_ranks(int ranks, const std::function<void(int)>& program,
                      const Environment& environment) {
  const ScratchFolder folder;
  const auto output = [&](int rank) { return folder / std::to_string(rank); };
  std::map<pid_t, int> running;
  std::fflush(nullptr);
  for (int rank = 0; rank < ranks; ++rank) {
    append_file(output(rank), "");
    const pid_t child = fork();
    if (child < 0) throw std::runtime_error("cannot fork");
    if (child == 0) be_child([&] { program(rank); }, environment, output(rank));
    running[child] = rank;
  }
  while (!running.empty()) {
    int status = 0;
    const auto ended = running.extract(wait(&status));
    if (ended.empty()) continue;
    append_file(output(ended.mapped()), describe_ending(status));
    if (status == 0) continue;
    for (const auto& other : running) kill(other.first, SIGKILL);
  }
  std::string printed;
  for (int rank = 0; rank < ranks; ++rank) printed += read_file(output(rank));
  return printed;
}

std::string run_child(const std::function<void()>& program, const Environment& environment) {
  return run_ranks(
      1, [&](int) { program(); }, environment);
}

void print(const Floats& values) {
  for (const float value : values) std::printf("%g ", std::isnan(value) ? NAN : value);
  std::fflush(stdout);
}

void print(cudaError_t status) {
  std::printf("%s ", cudaGetErrorName(status));
  std::fflush(stdout);
}

}  // namespace convoy::simulator_test
