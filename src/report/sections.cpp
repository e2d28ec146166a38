#include "sections.h"
#include "convoy/base/units.h"
#include "convoy/run_dir/folder.h"

#include <algorithm>

#include "convoy/base/text.h"

namespace convoy::report {

std::string classes_of(const Run& run) {
  constexpr size_t colours = 8;
  constexpr size_t dashes = 4;
  return fmt::format("colour-{} dash-{} run-{}", run.index % colours, run.index / colours % dashes,
                     run.index);
}

Html legend_entry(const std::string& classes, const std::string& name) {
  const Html line = element("path", {{"class", "line"}, {"d", "M0,5 24,5"}});
  return styled(
      "span", fmt::format("entry {}", classes),
      element("svg", {{"width", 24}, {"height", 10}, {"aria-hidden", "true"}}, line) + name);
}

Html name_of(const Run& run) {
  return legend_entry(classes_of(run), run.name);
}

double sum_of(const Tree& numbers) {
  double sum = 0;
  for (const Tree& number : numbers.items()) sum += number.real();
  return sum;
}

Html note(const std::string& text) {
  return styled("p", "note", text);
}

Html cards(const Runs& runs, const char* layout, const std::function<Html(const Run&)>& content) {
  constexpr size_t most_unfolded = 4;
  Attributes attributes{{"class", "card"}};
  if (runs.size() <= most_unfolded) attributes.emplace_back("open", "");
  Html all;
  for (const Run& run : runs) {
    const Html inner = content(run);
    if (inner.empty()) continue;
    all += runs.size() == 1
               ? styled("div", "card", inner)
               : element("details", attributes, element("summary", {}, name_of(run)) + inner);
  }
  return all.empty() ? all : styled("div", layout, all);
}

Html evaluation_cards(const Runs& runs,
                      const std::function<Html(const Tree& details, const Path& file)>& content) {
  return cards(runs, "stack", [&](const Run& run) {
    const RunFolder folder(run.run);
    const auto part = [&](const std::string& kind, const Tree& details) {
      const Html shown = content(details, folder.details_path(kind));
      if (shown.empty()) return Html();
      return element("h3", {},
                     fmt::format("{} at step {}", kind == "best" ? "best eval" : kind,
                                 format_count(details.at("step").integer()))) +
             shown;
    };
    // A resume can go back to an earlier best step, whose details have since been replaced.
    const Tree best = folder.read_details("best");
    const bool is_current =
        run.summary.best && best.integer_or("step", 0) == run.summary.best->step;
    return (is_current ? part("best", best) : part("eval", folder.read_details("eval"))) +
           part("test", folder.read_details("test"));
  });
}

Html bar(const std::vector<BarPart>& parts) {
  Html all;
  for (const BarPart& part : parts) {
    if (!(part.share > 0)) continue;
    all += element("span", {{"class", part.classes},
                            {"style", "width:" + format_percent(std::min(part.share, 1.0), 1)},
                            {"title", part.tip}});
  }
  return styled("div", "bar", all);
}

}  // namespace convoy::report
