#include "convoy/report/report.h"

#include <array>
#include <fstream>

#include "convoy/base/clock.h"
#include "convoy/base/error.h"
#include "sections.h"

namespace convoy {
namespace report {
namespace {

constexpr std::string_view page_start = "<!DOCTYPE html>\n<!-- convoy report -->\n";

constexpr const char* style_sheet =
#include "style.inc"
    ;

struct PageSection {
  const char* id;
  const char* title;
  Html (*content)(const Runs&);
};

constexpr std::array<PageSection, 12> page_sections{{{"overview", "Overview", overview_section},
                                                     {"folds", "Folds", folds_section},
                                                     {"curves", "Curves", curves_section},
                                                     {"samples", "Samples", samples_section},
                                                     {"cases", "Cases", cases_section},
                                                     {"classes", "Classes", classes_section},
                                                     {"targets", "Targets", targets_section},
                                                     {"memory", "Memory", memory_section},
                                                     {"phases", "Time by phase", phases_section},
                                                     {"layers", "Time by layer", layers_section},
                                                     {"jobs", "Starts and jobs", jobs_section},
                                                     {"files", "Job files", job_files_section}}};

std::string title_of(const Runs& runs) {
  if (runs.size() == 1) return runs[0].name;
  if (runs.size() == 2) return fmt::format("{} and {}", runs[0].name, runs[1].name);
  return count_of(std::ssize(runs), "run");
}

Html page_head(const std::string& title) {
  // The policy has the browser refuse scripts and the network, whatever the page might hold.
  return void_element("meta", {{"charset", "utf-8"}}) +
         void_element("meta", {{"http-equiv", "Content-Security-Policy"},
                               {"content",
                                "default-src 'none'; img-src data:; style-src 'unsafe-inline'"}}) +
         void_element("meta", {{"name", "viewport"}, {"content", "width=device-width"}}) +
         element("title", {}, fmt::format("{} · convoy", title)) +
         element("style", {}, Html::trusted(style_sheet));
}

std::string page_of(const Runs& runs) {
  Html links;
  Html sections;
  for (const PageSection& section : page_sections) {
    const Html content = section.content(runs);
    if (content.empty()) continue;
    links += element("a", {{"href", fmt::format("#{}", section.id)}}, section.title);
    const Html heading = element("h2", {}, section.title);
    sections += element("section", {{"id", section.id}}, heading + content) + "\n";
  }
  const std::string title = title_of(runs);
  const Html header = element("h1", {}, title) +
                      note(fmt::format("A convoy report, as of {} UTC", format_utc(unix_time()))) +
                      element("nav", {}, links);
  const Html body = element("header", {}, header) + element("main", {}, sections);
  const Html page = element("html", {{"lang", "en"}},
                            element("head", {}, page_head(title)) + element("body", {}, body));
  return fmt::format("{}{}\n", page_start, page.markup());
}

/// Whether write_report() wrote the file.
bool is_report(const Path& file) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) return false;
  std::string start(page_start.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == page_start;
}

}  // namespace
}  // namespace report

Report write_report(const std::vector<Path>& folders, const Path& output) {
  if (std::filesystem::is_directory(output) || !output.has_filename()) {
    throw InputError("{} is a folder; give a file, such as {}", output, output / "report.html");
  }
  if (std::filesystem::exists(output) && !report::is_report(output)) {
    throw InputError("{} exists and is not an earlier report; choose another name with -o", output);
  }
  const report::Runs runs = report::read_runs(folders);
  const std::string page = report::page_of(runs);
  write_file(output, page);
  return {output, std::ssize(page), {runs.begin(), runs.end()}, report::read_folds(runs)};
}

}  // namespace convoy
