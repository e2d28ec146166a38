#include <algorithm>
#include <utility>

#include "convoy/base/text.h"
#include "html.h"

namespace convoy::report {
namespace {

// The drawing's size, and the edges of the plot within it.
constexpr double chart_width = 400;
constexpr double chart_height = 236;
constexpr double plot_left = 54;
constexpr double plot_right = 384;
constexpr double plot_top = 10;
constexpr double plot_bottom = 198;

constexpr size_t most_dots = 40;

/// 1, 2 or 5 times a power of ten, which cuts `span` into at most about five parts.
double tick_distance(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 5)));
  for (const double factor : {1, 2, 5}) {
    if (span / (factor * power) <= 5.5) return factor * power;
  }
  return 10 * power;
}

/// Larger values stick to the edge, so that an axis's last tick and its span are finite.
double on_scale(double value, bool is_logarithmic) {
  return is_logarithmic ? std::log10(value) : std::clamp(value, -1e300, 1e300);
}

/// Maps values to pixels. A logarithmic one works on their exponents throughout.
class Axis {
 public:
  static Axis of_steps(int64_t last) {
    const auto end = static_cast<double>(std::max<int64_t>(last, 1));
    return {0, end, std::max(tick_distance(end), 1.0), plot_left, plot_right, false};
  }

  /// It ends on ticks.
  static Axis of_values(double low, double high, bool is_logarithmic) {
    low = on_scale(low, is_logarithmic);
    high = on_scale(high, is_logarithmic);
    if (const double size = std::max(std::abs(low), std::abs(high)); high - low <= 1e-9 * size) {
      low -= 0.1 * size;
      high += size > 0 ? 0.1 * size : 1;
    }
    const double distance = std::max(tick_distance(high - low), is_logarithmic ? 1.0 : 0.0);
    constexpr double slack = 1e-5;  // A float's 0.001 lies just above the tick of that name.
    low = std::floor(low / distance + slack) * distance;
    high = std::ceil(high / distance - slack) * distance;
    return {low, high, distance, plot_bottom, plot_top, is_logarithmic};
  }

  double pixel(double value) const { return place(on_scale(value, is_logarithmic)); }

  /// Each tick's pixel and label.
  std::vector<std::pair<double, std::string>> ticks() const {
    std::vector<std::pair<double, std::string>> all;
    const double first = std::round(low / distance);
    for (int i = 0; i <= (high - low) / distance + 1e-6; ++i) {
      const double at = (first + i) * distance + 0.0;  // The sum is never -0.
      all.emplace_back(place(at), label(at));
    }
    return all;
  }

  double low;
  double high;
  double distance;
  double low_pixel;
  double high_pixel;
  bool is_logarithmic;

 private:
  double place(double at) const {
    return std::lerp(low_pixel, high_pixel, (at - low) / (high - low));
  }

  std::string label(double at) const {
    if (is_logarithmic)
      return std::abs(at) <= 4 ? format_number(std::pow(10, at)) : fmt::format("1e{}", at);
    if (at == 0) return "0";
    if (distance >= 1e5 && distance < 1e9) return format_number(at / 1e6) + 'M';
    if (distance >= 1 || std::max(-low, high) < 1e-3) return format_number(at);
    return fmt::format("{:.{}f}", at, static_cast<int>(std::ceil(-std::log10(distance) - 1e-6)));
  }
};

Html rule(const char* classes, double x1, double y1, double x2, double y2, const Html& inner = {}) {
  return element("line", {{"class", classes}, {"x1", x1}, {"y1", y1}, {"x2", x2}, {"y2", y2}},
                 inner);
}

Html text_at(const char* classes, double x, double y, const std::string& text) {
  return element("text", {{"class", classes}, {"x", x}, {"y", y}}, text);
}

Html draw_axes(const Axis& steps, const Axis& values) {
  Html axes;
  for (const auto& [y, label] : values.ticks()) {
    axes +=
        rule("gridline", plot_left, y, plot_right, y) + text_at("end", plot_left - 6, y + 4, label);
  }
  for (const auto& [x, label] : steps.ticks()) {
    axes += rule("axis", x, plot_bottom, x, plot_bottom + 4) +
            text_at("middle", x, plot_bottom + 17, label);
  }
  return axes + rule("axis", plot_left, plot_bottom, plot_right, plot_bottom) +
         text_at("middle", (plot_left + plot_right) / 2, chart_height - 4, "step");
}

std::string coordinates(double x, double y) {
  return fmt::format("{:.1f},{:.1f} ", x, y);
}

std::string describe_stretch(const Series& series, const Curve::Stretch& stretch) {
  return fmt::format("{}: {} at step {}", series.name, format_number(stretch.mean),
                     format_count(stretch.last_step));
}

/// A line through the means, over a band from each stretch's least value to its greatest.
Html draw_series(const Series& series, const Axis& steps, const Axis& values) {
  const std::vector<Curve::Stretch>& stretches = series.curve->stretches();
  const auto has_value = [&](size_t i) { return i < stretches.size() && stretches[i].finite > 0; };
  std::string line;
  std::string band;
  std::string way_back;
  Html dots;
  for (size_t i = 0; i < stretches.size(); ++i) {
    if (!has_value(i)) continue;
    const Curve::Stretch& stretch = stretches[i];
    const bool begins = i == 0 || !has_value(i - 1);
    const bool ends = !has_value(i + 1);
    const double x = steps.pixel(stretch.middle());
    const double y = values.pixel(stretch.mean);
    line += (begins ? "M" : "") + coordinates(x, y);
    band += (begins ? "M" : "") + coordinates(x, values.pixel(stretch.high));
    way_back.insert(0, coordinates(x, values.pixel(stretch.low)));
    if (ends) band += std::exchange(way_back, "") + 'Z';
    if (stretches.size() > most_dots && !(begins && ends)) continue;
    dots += element("circle", {{"cx", x}, {"cy", y}, {"r", 2.6}},
                    element("title", {}, describe_stretch(series, stretch)));
  }
  Html drawing;
  if (series.curve->records_per_stretch() > 1) {
    drawing = element("path", {{"class", "band"}, {"d", band}});
  }
  drawing += element("path", {{"class", "line"}, {"d", line}}, element("title", {}, series.name));
  return styled("g", fmt::format("series {}", series.classes), drawing + dots);
}

}  // namespace

Html draw(const Chart& chart) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const Series& series : chart.series) {
    for (const Curve::Stretch& stretch : series.curve->stretches()) {
      low = std::min(low, stretch.low);
      high = std::max(high, stretch.high);
    }
  }
  if (low > high) return {};
  const bool is_logarithmic = chart.may_be_logarithmic && low > 0 && high > 100 * low;
  const Axis steps = Axis::of_steps(chart.last_step);
  const Axis values = Axis::of_values(low, high, is_logarithmic);
  Html drawing = draw_axes(steps, values);
  for (const int64_t step : chart.resumes) {
    const double x = steps.pixel(static_cast<double>(step));
    drawing += rule("resume", x, plot_top, x, plot_bottom,
                    element("title", {}, fmt::format("resumed from step {}", format_count(step))));
  }
  for (const Series& series : chart.series) drawing += draw_series(series, steps, values);
  const Html scale = is_logarithmic ? styled("span", "note", " log scale") : Html();
  return styled(
      "figure", "chart",
      element("figcaption", {}, Html(chart.title) + scale) +
          svg(chart_width, chart_height, fmt::format("{} by step", chart.title), drawing));
}

}  // namespace convoy::report
