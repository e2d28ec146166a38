// The log. It goes to standard error, since standard output carries results.
#pragma once

#include <string>

#include "convoy/base/text.h"

namespace convoy {

void log_info(const std::string& message);
void log_warning(const std::string& message);
void log_error(const std::string& message);

template <class First, class... Rest>
void log_info(fmt::format_string<const First&, const Rest&...> message, const First& first,
              const Rest&... rest) {
  log_info(fmt::format(message, first, rest...));
}

template <class First, class... Rest>
void log_warning(fmt::format_string<const First&, const Rest&...> message, const First& first,
                 const Rest&... rest) {
  log_warning(fmt::format(message, first, rest...));
}

/// For a watchdog: it reaches standard error even if another thread hangs in the log's file.
void log_last_error(const std::string& message);

/// Also appends the log to `path`, starting with the lines logged so far.
void log_to_file(const std::string& path);

/// Drops information and warnings, for ranks that would only repeat the first one.
void log_errors_only();

/// Shows `line` below the log on a terminal until it is replaced; "" removes it.
void show_status_line(const std::string& line);

}  // namespace convoy
