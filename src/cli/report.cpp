#include "convoy/report/report.h"

#include "commands.h"
#include "convoy/base/error.h"
#include "convoy/base/units.h"
#include "convoy/io/output_names.h"

namespace convoy::cli {
namespace {

constexpr const char* report_example =
    "convoy report runs/fashion runs/fashion-sgd -o fashion.html";

void run_report(const Arguments& arguments) {
  if (!arguments.has_operand()) {
    throw InputError("convoy report takes one or more run folders. Example: {}", report_example);
  }
  const Path output = arguments.text_or("output", "report.html");
  require_suffix(output, {".html", ".htm"}, "HTML");
  const Report result =
      write_report({arguments.all_operands().begin(), arguments.all_operands().end()}, output);
  arguments.print(to_tree(result),
                  fmt::format("wrote {}, {} on {}\n", output, format_bytes(result.bytes),
                              count_of(std::ssize(result.runs), "run")));
}

}  // namespace

Command report_command() {
  return {.name = "report",
          .operand = "RUN...",
          .summary = "Write one offline HTML page on runs or sweeps, with their curves overlaid",
          .example = report_example,
          .options = {{"output,o", "FILE", "the page to write (default: report.html)"}},
          .run = run_report};
}

}  // namespace convoy::cli
