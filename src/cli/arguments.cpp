#include "arguments.h"

#include <unistd.h>

#include <boost/program_options/errors.hpp>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <sstream>

namespace convoy::cli {
namespace {

namespace po = boost::program_options;

std::string long_name(const Option& option) {
  return split(option.name, ',')[0];
}

po::options_description describe(const Command& command) {
  po::options_description description("Options", 100);
  for (const Option& option : options_of(command)) {
    const char* name = option.name.c_str();
    const char* help = option.help.c_str();
    if (option.value.empty()) {
      description.add_options()(name, help);
    } else {
      description.add_options()(name, po::value<std::string>()->value_name(option.value), help);
    }
  }
  return description;
}

std::vector<po::option> parse(const Command& command, const std::vector<std::string>& words) {
  // No abbreviations: a later option could make one ambiguous and break a script.
  constexpr int style =
      po::command_line_style::default_style ^ po::command_line_style::allow_guessing;
  const po::options_description description = describe(command);
  try {
    return po::command_line_parser(words).options(description).style(style).run().options;
  } catch (const po::unknown_option& error) {
    std::vector<std::string> names;
    for (const Option& option : options_of(command)) names.push_back("--" + long_name(option));
    const std::string typed = split(error.get_option_name(), '=')[0];
    throw InputError("convoy {} has no option {}; {}", command.name, typed, suggest(typed, names));
  } catch (const po::error& error) {
    throw InputError("{}; see convoy {} --help", error.what(), command.name);
  }
}

}  // namespace

Arguments::Arguments(const Command& command, const std::vector<std::string>& words)
    : command_(command) {
  for (const po::option& option : parse(command, words)) {
    auto& values = option.string_key.empty() ? operands_ : values_[option.string_key];
    append(values, option.value);
  }
  if (command.operand.empty() && !operands_.empty()) {
    throw InputError("convoy {} takes only options, but got {}. Example: {}", command.name,
                     join(operands_), command.example);
  }
  for (const Option& option : command.options) {
    if (option.repeats || all(long_name(option)).size() <= 1) continue;
    throw InputError("--{} was given twice; keep one", long_name(option));
  }
}

const std::vector<std::string>& Arguments::operands(size_t count) const {
  if (operands_.size() == count) return operands_;
  throw InputError("convoy {} takes {}, but got {}. Example: {}", command_.name,
                   count == 1 ? "one " + command_.operand : command_.operand,
                   operands_.empty() ? "none" : join(operands_), command_.example);
}

std::vector<std::string> Arguments::all(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>();
}

const std::string& Arguments::text(const std::string& name) const {
  if (has(name) && !values_.at(name).at(0).empty()) return values_.at(name)[0];
  throw InputError("convoy {} needs a value for --{}. Example: {}", command_.name, name,
                   command_.example);
}

std::string Arguments::text_or(const std::string& name, const std::string& fallback) const {
  return has(name) ? text(name) : fallback;
}

int64_t Arguments::integer(const std::string& name, int64_t lowest, int64_t highest,
                           int64_t fallback) const {
  if (!has(name)) return fallback;
  const std::string& typed = text(name);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
  if (error != std::errc() || *end != '\0' || value < lowest || value > highest) {
    throw InputError("--{} must be a whole number from {} to {}, found '{}'", name, lowest, highest,
                     typed);
  }
  return value;
}

void Arguments::print(const Tree& result, const std::string& text) const {
  print_text(has("json") ? to_json(result, true) + '\n' : text);
}

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.push_back({"json", "", "print the result as JSON"});
  options.push_back({"help,h", "", "print this text"});
  return options;
}

std::string help_for(const Command& command) {
  const std::vector<std::string>& choices = command.operand_choices;
  std::ostringstream options;
  options << describe(command);
  return fmt::format(
      "Usage: convoy {} {} [OPTIONS]\n\n{}.\n\n{}{}\nExample: {}\n", command.name, command.operand,
      command.summary,
      choices.empty() ? "" : fmt::format("{} is one of: {}.\n\n", command.operand, join(choices)),
      options.str(), command.example);
}

std::string printable(const std::string& name) {
  return has_control_character(name) ? to_json(name) : name;
}

void print_text(const std::string& text) {
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  if (is_written && std::fflush(stdout) == 0) return;
  const int error = errno;
  const std::string message =
      fmt::format("cannot write the result to standard output: {}", std::strerror(error));
  // isatty() fails with EIO for a terminal that has closed, and with ENOTTY for a file.
  const bool has_hung_up = error == EIO && (isatty(STDOUT_FILENO) != 0 || errno == EIO);
  if (error == EPIPE || has_hung_up) throw ClosedOutputError(message);
  throw Error(message);
}

}  // namespace convoy::cli
