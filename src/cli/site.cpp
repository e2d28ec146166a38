#include "convoy/session/site.h"

#include "commands.h"

namespace convoy::cli {
namespace {

void run_site(const Arguments& arguments) {
  SiteOptions options{.queue = arguments.text_or("queue"),
                      .output = arguments.text_or("output"),
                      .force = arguments.has("force")};
  if (arguments.has_operand()) options.name = arguments.operand();
  const SiteResult result = site_profile(options);
  arguments.print(result.profile,
                  options.output.empty() ? result.text : fmt::format("wrote {}\n", options.output));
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
