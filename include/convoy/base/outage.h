// Telling a failure of the file system from a fault of the file.
#pragma once

#include <string>

namespace convoy {

/// Throws Error, which ends a command with status 1, if the errno `error` from reading `what` is no
/// fault of the file's, so that another try may succeed. Otherwise it returns.
void throw_if_outage(const std::string& what, int error);

/// Whether the file or folder exists. One that may not be looked at does not, and an outage throws.
bool is_present(const std::string& path);

}  // namespace convoy
