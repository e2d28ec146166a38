#include "convoy/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/ringbuffer_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdio>
#include <mutex>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/base/poll.h"

namespace convoy {
namespace {

constexpr const char* line_pattern = "%Y-%m-%d %H:%M:%S %v";
constexpr const char* erase_line = "\r\033[K";

struct Log {
  Log() {
    logger.set_pattern(line_pattern);
    // A lost line of the log is no reason to stop, and standard error still has it.
    logger.set_error_handler([has_warned = false](const std::string& cause) mutable {
      if (std::exchange(has_warned, true)) return;
      std::fprintf(stderr, "warning: the log file misses lines: %s\n", cause.c_str());
    });
  }

  std::mutex mutex;
  std::shared_ptr<spdlog::sinks::ringbuffer_sink_st> early_lines =
      std::make_shared<spdlog::sinks::ringbuffer_sink_st>(100);
  spdlog::logger logger{"convoy", {std::make_shared<spdlog::sinks::stderr_sink_st>(), early_lines}};
  std::string status_line;
};

Log& the_log() {
  static Log log;
  return log;
}

void write_line(spdlog::level::level_enum level, const std::string& message) {
  Log& log = the_log();
  const std::lock_guard lock(log.mutex);
  if (!log.status_line.empty()) std::fputs(erase_line, stderr);
  log.logger.log(level, spdlog::string_view_t(message));
  log.logger.flush();
  std::fputs(log.status_line.c_str(), stderr);
}

}  // namespace

void log_info(const std::string& message) {
  write_line(spdlog::level::info, message);
}

void log_warning(const std::string& message) {
  write_line(spdlog::level::warn, "warning: " + message);
}

void log_error(const std::string& message) {
  show_status_line("");
  write_line(spdlog::level::err, "error: " + message);
}

void log_last_error(const std::string& message) {
  Log& log = the_log();
  if (poll_until(1, [&] { return log.mutex.try_lock(); })) {
    log.mutex.unlock();
    return log_error(message);
  }
  std::fprintf(stderr, "error: %s\n", message.c_str());
}

void log_to_file(const std::string& path) {
  Log& log = the_log();
  const std::lock_guard lock(log.mutex);
  try {
    auto file = std::make_shared<spdlog::sinks::basic_file_sink_st>(path);
    file->set_pattern(line_pattern);
    for (const auto& line : log.early_lines->last_raw()) file->log(line);
    file->flush();
    log.logger.sinks().back() = file;
  } catch (const spdlog::spdlog_ex& error) {
    throw Error("cannot write the log: {}", error.what());
  }
}

void log_errors_only() {
  the_log().logger.set_level(spdlog::level::err);
}

void show_status_line(const std::string& line) {
  Log& log = the_log();
  const std::lock_guard lock(log.mutex);
  if (line == log.status_line || !log.logger.should_log(spdlog::level::info)) return;
  log.status_line = line;
  std::fputs((erase_line + line).c_str(), stderr);
}

}  // namespace convoy
