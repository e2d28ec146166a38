// How long a job waits for what may never come: a silent rank, or a disk that takes writes again.
#pragma once

#include <functional>

#include "convoy/base/error.h"

namespace convoy {

/// A file could not be written. The cause may pass, as a full disk or a server's restart does.
class WriteError : public Error {
 public:
  using Error::Error;
};

/// The duration in an environment variable, or `usual` where that is unset. Throws InputError.
double seconds_in_environment(const char* variable, double usual);

/// CONVOY_RANK_TIMEOUT and CONVOY_RETRY_TIME.
double rank_timeout_seconds();
double retry_seconds();

/// Calls `write` until it throws no WriteError, with a warning and a longer pause after each one.
/// It gives up, by throwing the last one, after retry_seconds() of pauses.
void retry_writing(const std::function<void()>& write);

}  // namespace convoy
