#include "convoy/cluster/site.h"

#include "commands.h"
#include "convoy/base/error.h"

namespace convoy::cli {
namespace {

void run_site(const Arguments& arguments) {
  const bool is_shipped = arguments.has_operand();
  if (is_shipped && arguments.has("queue")) {
    throw InputError(
        "--queue is for a draft from the scheduler; leave it or the profile's name out");
  }
  const std::string text =
      is_shipped ? shipped_profile(arguments.operand())
                 : draft_profile(arguments.has("queue") ? arguments.text("queue") : "");
  const Tree profile = parse_toml(text, "the draft");
  if (!arguments.has("output")) return arguments.print(profile, text);
  const Path output = arguments.text("output");
  if (std::filesystem::exists(output) && !arguments.has("force")) {
    throw InputError("{} exists; choose another name, or pass --force", output);
  }
  write_file(output, text);
  arguments.print(profile, fmt::format("wrote {}\n", output));
}

}  // namespace

Command site_command() {
  return {.name = "site",
          .operand = "[NAME]",
          .summary = "Draft a site profile from the scheduler at hand, or copy a shipped one",
          .example = "convoy site -o ~/.config/convoy/site.toml",
          .options = {{"output,o", "FILE", "the file to write (default: standard output)"},
                      {"queue", "NAME", "the queue or partition to describe (default: the site's)"},
                      {"force", "", "replace the output if it exists"}},
          .run = run_site};
}

}  // namespace convoy::cli
