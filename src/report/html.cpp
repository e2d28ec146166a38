#include "html.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>

#include "convoy/base/text.h"
#include "convoy/base/tree.h"

namespace convoy::report {
namespace {

/// File names are any bytes. Writing JSON already replaces those that are not UTF-8.
std::string valid_utf8(const std::string& text) {
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  return std::ranges::all_of(text, is_ascii) ? text : parse_json(to_json(text), "").text();
}

std::string start_tag(const char* name, const Attributes& attributes) {
  std::string tag = fmt::format("<{}", name);
  for (const Attribute& attribute : attributes) {
    tag += fmt::format(" {}=\"{}\"", attribute.name, attribute.value.markup());
  }
  return tag + '>';
}

}  // namespace

Html::Html(const std::string& text) {
  for (const char byte : valid_utf8(text)) {
    if (std::string_view("&<>\"'").find(byte) != std::string_view::npos) {
      markup_ += fmt::format("&#{};", static_cast<int>(byte));
    } else if (static_cast<unsigned char>(byte) < ' ' && byte != '\n' && byte != '\t') {
      markup_ += "\uFFFD";
    } else {
      markup_ += byte;
    }
  }
}

Html Html::trusted(std::string markup) {
  Html html;
  html.markup_ = std::move(markup);
  return html;
}

Attribute::Attribute(const char* key, double pixels)
    : name(key), value(format_real(std::round(100 * pixels) / 100)) {}

Html element(const char* name, const Attributes& attributes, const Html& content) {
  return Html::trusted(
      fmt::format("{}{}</{}>", start_tag(name, attributes), content.markup(), name));
}

Html styled(const char* name, const std::string& classes, const Html& content) {
  return element(name, classes.empty() ? Attributes() : Attributes{{"class", classes}}, content);
}

Html void_element(const char* name, const Attributes& attributes) {
  return Html::trusted(start_tag(name, attributes));
}

Html table(const std::vector<Row>& rows, std::string_view alignment) {
  Html head;
  Html body;
  for (const Row& row : rows) {
    const bool is_head = &row == &rows[0];
    Html cells;
    for (size_t column = 0; column < row.size(); ++column) {
      const bool is_right = alignment[std::min(column, alignment.size() - 1)] == 'r';
      cells += styled(is_head ? "th" : "td", is_right ? "right" : "", row[column]);
    }
    (is_head ? head : body) += element("tr", {}, cells) + "\n";
  }
  return styled("div", "scroll",
                element("table", {}, element("thead", {}, head) + element("tbody", {}, body)));
}

Html svg(double width, double height, const std::string& label, const Html& content) {
  return element("svg",
                 {{"viewBox", fmt::format("0 0 {} {}", std::ceil(width), std::ceil(height))},
                  {"width", std::ceil(width)},
                  {"role", "img"},
                  {"aria-label", label}},
                 content);
}

std::string format_number(double value) {
  if (std::isnan(value)) return "–";
  if (std::abs(value) >= 1e3 && std::abs(value) < 1e9) return format_count(std::llround(value));
  return fmt::format("{:.4g}", value);
}

std::string format_count(int64_t count) {
  return fmt::format("{}{}", count < 0 ? "-" : "", fmt::group_digits(std::abs(count)));
}

std::string format_utc(double unix_seconds) {
  return fmt::format("{:%F %T}", fmt::gmtime(static_cast<time_t>(unix_seconds)));
}

std::string shortened(const std::string& text, size_t characters) {
  size_t seen = 0;
  size_t cut = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if ((text[at] & 0xc0) == 0x80) continue;  // within a character
    if (++seen == characters) cut = at;
    if (seen > characters) return text.substr(0, cut) + "…";
  }
  return text;
}

}  // namespace convoy::report
