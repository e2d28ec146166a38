// Bash completion, made from the commands' own tables.
#include "commands.h"
#include "convoy/cluster/site.h"

namespace convoy::cli {
namespace {

/// Where nothing matches, "-o default" falls back on paths.
constexpr const char* completion_function = R"(_convoy() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local flags='' valued='' operands='' words=''
  case ${COMP_WORDS[1]} in
@COMMAND_CASES@  esac
  if ((COMP_CWORD == 1)); then
    words='@COMMANDS@ --help --version'
  elif [[ " $valued " == *" $previous "* ]]; then
    case $previous in
      --checkpoint) words='last best' ;;
      --device) words='auto cpu cuda' ;;
      --fit) words='crop pad stretch' ;;
      --precision) words='fp32 fp16 int8' ;;
      --site) words='@SITES@' ;;
      --tokens) words='char word' ;;
      --transport) words='nccl mpi' ;;
    esac
  elif [[ $word == -* ]]; then
    words=$flags
  else
    words=$operands
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _convoy convoy
)";

std::string completion_case(const Command& command) {
  std::vector<std::string> flags;
  std::vector<std::string> valued;
  for (const Option& option : options_of(command)) {
    const std::vector<std::string> names = split(option.name, ',');
    flags.push_back("--" + names[0]);
    if (option.value.empty()) continue;
    valued.push_back(flags.back());
    if (names.size() > 1) valued.push_back('-' + names[1]);
  }
  return fmt::format("    {}) flags='{}' valued='{}' operands='{}' ;;\n", command.name,
                     join(flags, " "), join(valued, " "), join(command.operand_choices, " "));
}

void run_completion(const Arguments& arguments) {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : all_commands()) {
    if (!command.is_listed) continue;
    names.push_back(command.name);
    cases += completion_case(command);
  }
  std::string script = replace_all(completion_function, "@COMMAND_CASES@", cases);
  script = replace_all(script, "@COMMANDS@", join(names, " "));
  script = replace_all(script, "@SITES@", join(shipped_profile_names(), " "));
  arguments.print(Tree::table({{"script", script}}), script);
}

}  // namespace

Command completion_command() {
  return {.name = "completion",
          .summary = "Print the script with which bash completes commands and options",
          .example = R"sh(eval "$(convoy completion)")sh",
          .run = run_completion};
}

}  // namespace convoy::cli
