#include "convoy/base/units.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"

namespace convoy {
namespace {

/// Takes a non-negative decimal number, and the blanks after it, off the front of `text`.
std::optional<double> take_number(std::string_view& text) {
  const size_t length = std::min(text.find_first_not_of("0123456789."), text.size());
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + length, value);
  if (error != std::errc() || end != text.data() + length) return std::nullopt;
  text = trim(text.substr(length));
  return value;
}

std::optional<double> bytes_per_unit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgtp").find(unit.front());
  const std::string_view rest = unit.substr(1);
  const bool known = rest.empty() || rest == "b" || rest == "ib" || rest == "i";
  if (power == std::string_view::npos || !known) return std::nullopt;
  return std::pow(1024.0, static_cast<double>(power + 1));
}

std::optional<double> seconds_per_unit(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 6> units{{{"seconds", 1},
                                                                      {"secs", 1},
                                                                      {"minutes", 60},
                                                                      {"mins", 60},
                                                                      {"hours", 3600},
                                                                      {"days", 86400}}};
  for (const auto& [name, seconds] : units) {
    if (!unit.empty() && name.starts_with(unit)) return seconds;
  }
  return std::nullopt;
}

/// [D-]HH:MM:SS.
std::optional<double> clock_seconds(std::string_view text) {
  double days = 0;
  if (text.find('-') != std::string_view::npos) {
    const auto number = take_number(text);
    if (!number || !text.starts_with('-')) return std::nullopt;
    days = *number;
    text.remove_prefix(1);
  }
  const std::vector<std::string> fields = split(text, ':');
  if (fields.size() != 3) return std::nullopt;
  double seconds = 0;
  for (size_t i = 0; i < 3; ++i) {
    std::string_view field = fields[i];
    const auto number = take_number(field);
    if (!number || !field.empty() || (i > 0 && *number >= 60)) return std::nullopt;
    seconds = seconds * 60 + *number;
  }
  return days * 86400 + seconds;
}

/// One or more of NUMBER UNIT.
std::optional<double> suffixed_seconds(std::string_view text) {
  double seconds = 0;
  do {
    const auto number = take_number(text);
    const size_t length = std::min(text.find_first_of("0123456789 "), text.size());
    const auto unit = seconds_per_unit(text.substr(0, length));
    if (!number || !unit) return std::nullopt;
    seconds += *number * *unit;
    text = trim(text.substr(length));
  } while (!text.empty());
  return seconds;
}

}  // namespace

int64_t parse_bytes(std::string_view text) {
  const std::string lower = lowercase(trim(text));
  std::string_view rest = lower;
  const auto number = take_number(rest);
  const auto unit = bytes_per_unit(rest);
  if (!number || !unit || *number * *unit >= 0x1p63) {
    throw InputError("'{}' is not a size; write it like 512M, 12gb or 1.5 GiB", text);
  }
  return std::llround(*number * *unit);
}

double parse_seconds(std::string_view text) {
  const std::string lower = lowercase(trim(text));
  const bool has_colon = lower.find(':') != std::string::npos;
  const auto seconds = has_colon ? clock_seconds(lower) : suffixed_seconds(lower);
  if (!seconds) {
    throw InputError(
        "'{}' is not a duration with clear units; write it like 45s, 90m, 120:00:00 or 2-12:00:00",
        text);
  }
  constexpr double seconds_per_year = 365 * 86400;
  if (*seconds > input_limit::duration_years * seconds_per_year) {
    throw InputError("'{}' is over the limit of {} years; give a shorter time", text,
                     input_limit::duration_years);
  }
  return *seconds;
}

std::string format_bytes(int64_t bytes) {
  constexpr std::array<const char*, 7> units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, unit == 0 ? 0 : 1, units.at(unit));
}

std::string format_seconds(double seconds) {
  if (seconds < 59.95) return fmt::format("{:.1f}s", seconds);
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string format_metric(double value) {
  const double size = std::abs(value);
  const bool is_extreme = (size > 0 && size < 1e-3) || size >= 1e9;
  return is_extreme ? fmt::format("{:.3e}", value) : fmt::format("{:.4f}", value);
}

std::string format_percent(double share, int decimals) {
  return fmt::format("{:.{}f}%", 100 * share, decimals);
}

}  // namespace convoy
