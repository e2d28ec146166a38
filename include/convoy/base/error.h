// Errors, and the exit status that each stands for.
#pragma once

#include <stdexcept>
#include <string>

#include "convoy/base/text.h"

namespace convoy {

enum class ExitStatus { done = 0, failure = 1, bad_input = 2, does_not_fit = 3, paused = 75 };

/// A failure that the user's input did not cause. Messages say what, where, and the fix.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ExitStatus status = ExitStatus::failure)
      : std::runtime_error(message), status_(status) {}
  template <class First, class... Rest>
  requires(!std::is_same_v<First, ExitStatus>)
      Error(fmt::format_string<const First&, const Rest&...> message, const First& first,
            const Rest&... rest)
      : Error(fmt::format(message, first, rest...)) {}
  template <class... Values>
  Error(ExitStatus status, fmt::format_string<const Values&...> message, const Values&... values)
      : Error(fmt::format(message, values...), status) {}

  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

/// A bad job file, dataset, flag or path.
class InputError : public Error {
 public:
  explicit InputError(const std::string& message) : Error(message, ExitStatus::bad_input) {}
  template <class First, class... Rest>
  InputError(fmt::format_string<const First&, const Rest&...> message, const First& first,
             const Rest&... rest)
      : InputError(fmt::format(message, first, rest...)) {}
};

/// A file from a later convoy. It is not damaged, so nothing may replace it or pass over it.
class NewerFormatError : public InputError {
 public:
  NewerFormatError(const std::string& file, const char* kind, int64_t found, int64_t known)
      : InputError("{} has {} format {}, but this convoy reads up to {}; use a newer convoy", file,
                   kind, found, known) {}
};

/// Checks an invariant, in release builds too. A failure is a bug in convoy.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw Error("internal error, please report it: expected that {}", invariant);
}

}  // namespace convoy
