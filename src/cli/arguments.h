// Declaring a command, reading its command line, and printing its result.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "convoy/base/error.h"
#include "convoy/base/tree.h"

namespace convoy {
struct Session;
}

namespace convoy::cli {

/// The cells of a table to print.
using Rows = std::vector<std::vector<std::string>>;

struct Option {
  std::string name;   ///< "output,o" also gives it a short form.
  std::string value;  ///< What to call its value; empty for a switch.
  std::string help;
  bool repeats = false;
};

class Arguments;

struct Command {
  std::string name;
  std::string operand;  ///< What to call its positional arguments.
  std::string summary;
  std::string example;
  std::vector<Option> options;                                 ///< Without --json and --help.
  void (*run)(const Arguments&) = nullptr;                     ///< Runs as a single process,
  void (*run_on_ranks)(const Arguments&, Session&) = nullptr;  ///< or on each MPI rank.
  bool is_listed = true;                     ///< Scripts call some commands that people do not.
  std::vector<std::string> operand_choices;  ///< The operand's values, if it is not a path.
};

class Arguments {
 public:
  /// Throws InputError.
  Arguments(const Command& command, const std::vector<std::string>& words);

  bool has_operand() const { return !operands_.empty(); }
  const std::string& operand() const { return operands(1)[0]; }
  const std::vector<std::string>& all_operands() const { return operands_; }
  /// Throws InputError unless there are exactly `count` operands.
  const std::vector<std::string>& operands(size_t count) const;
  bool has(const std::string& name) const { return values_.contains(name); }
  std::vector<std::string> all(const std::string& name) const;

  /// Throws InputError if the option was not given, or is empty.
  const std::string& text(const std::string& name) const;
  std::string text_or(const std::string& name, const std::string& fallback = "") const;
  int64_t integer(const std::string& name, int64_t lowest, int64_t highest, int64_t fallback) const;

  /// Prints `result` with --json, and else `text`.
  void print(const Tree& result, const std::string& text) const;

 private:
  const Command& command_;
  std::vector<std::string> operands_;
  std::map<std::string, std::vector<std::string>> values_;
};

/// The command's own options, then --json and --help.
std::vector<Option> options_of(const Command& command);

std::string help_for(const Command& command);

/// Escapes control characters, so that a name cannot steer the terminal or start a line.
std::string printable(const std::string& name);

/// Standard output is a pipe that nobody reads, or a terminal that has closed.
class ClosedOutputError : public Error {
 public:
  using Error::Error;
};

/// Writes to standard output. Throws Error when that fails.
void print_text(const std::string& text);

}  // namespace convoy::cli
