#include "convoy/base/progress.h"

#include <unistd.h>

#include <cstdlib>

#include "convoy/base/log.h"
#include "convoy/base/text.h"
#include "convoy/base/units.h"

namespace convoy {
namespace {

constexpr int64_t bar_width = 20;
constexpr size_t line_width = 79;  // A line that wraps cannot be erased.
constexpr double seconds_between_draws = 0.2;
constexpr double seconds_between_lines = 60;

bool wants_bar() {
  if (const char* choice = std::getenv("CONVOY_PROGRESS")) return std::string_view(choice) == "1";
  return isatty(STDERR_FILENO) != 0;
}

}  // namespace

ProgressBar::ProgressBar(std::string label, int64_t total, int64_t first)
    : label_(std::move(label)),
      total_(total),
      first_(first),
      visible_(wants_bar()),
      next_draw_(visible_ ? 0 : seconds_between_lines) {}

ProgressBar::~ProgressBar() {
  if (visible_) show_status_line("");
}

void ProgressBar::update(int64_t done) {
  if (done <= first_ || done > total_) return;
  const double elapsed = since_start_.seconds();
  if (elapsed < next_draw_) return;
  next_draw_ = elapsed + (visible_ ? seconds_between_draws : seconds_between_lines);

  const int64_t filled = bar_width * done / total_;
  const double left =
      elapsed * static_cast<double>(total_ - done) / static_cast<double>(done - first_);
  if (!visible_)
    return log_info("{}: {} of {}, {} left", label_, done, total_, format_seconds(left));
  const std::string line =
      fmt::format("{} [{}{}] {}/{}  {} left  {}", label_, std::string(filled, '#'),
                  std::string(bar_width - filled, '.'), done, total_, format_seconds(left), note_);
  show_status_line(line.substr(0, line_width));
}

}  // namespace convoy
