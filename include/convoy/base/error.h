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
  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

/// A bad job file, dataset, flag or path.
class InputError : public Error {
 public:
  explicit InputError(const std::string& message) : Error(message, ExitStatus::bad_input) {}
};

/// A file from a later convoy. It is not damaged, so nothing may replace it or pass over it.
class NewerFormatError : public InputError {
 public:
  NewerFormatError(const std::string& file, const char* kind, int64_t found, int64_t known)
      : InputError(cat(file, " has ", kind, " format ", found, ", but this convoy reads up to ",
                       known, "; use a newer convoy")) {}
};

/// Checks an invariant, in release builds too. A failure is a bug in convoy.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw Error(cat("internal error, please report it: expected that ", invariant));
}

}  // namespace convoy
