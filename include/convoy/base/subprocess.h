// Running other programs, without a shell.
#pragma once

#include <string>
#include <vector>

namespace convoy {

struct ProgramResult {
  int status = 0;  ///< As a shell gives it: 127 if it cannot be started, 128 + N after signal N.
  std::string output;
  std::string errors;

  bool succeeded() const { return status == 0; }
};

/// Looks for the program on the PATH, and kills it after `seconds`. It does not inherit the
/// variables whose "NAME=" starts with one of `hidden`.
ProgramResult run_program(const std::vector<std::string>& command, double seconds = 60,
                          const std::vector<std::string>& hidden = {});

/// Starts a program that outlives this process and its group, and discards its output. False if it
/// cannot be started.
bool start_detached(const std::vector<std::string>& command);

/// The first folder on the PATH that has the program. Empty if none does.
std::string folder_of_program(const std::string& name);

/// The text as one word of a shell command. Plain words stay as they are.
std::string shell_quote(const std::string& text);
std::string shell_line(const std::vector<std::string>& command);

/// Empty if it is not set.
std::string environment(const char* name);
std::string host_name();

}  // namespace convoy
