// Building HTML and SVG so that text cannot turn into markup.
#pragma once

#include <string>
#include <vector>

#include "curve.h"

namespace convoy::report {

/// Markup. Strings convert to it as text, so only element() and trusted() make tags.
class Html {
 public:
  Html() = default;
  Html(const std::string& text);
  Html(const char* text) : Html(std::string(text)) {}

  /// For the program's own constants.
  static Html trusted(std::string markup);

  const std::string& markup() const { return markup_; }
  bool empty() const { return markup_.empty(); }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  friend Html operator+(Html left, const Html& right) {
    left += right;
    return left;
  }

 private:
  std::string markup_;
};

struct Attribute {
  Attribute(const char* key, const std::string& text) : name(key), value(text) {}
  Attribute(const char* key, double pixels);

  const char* name;
  Html value;
};

using Attributes = std::vector<Attribute>;

Html element(const char* name, const Attributes& attributes, const Html& content = {});

/// An element with a class, or with no attribute where that is empty.
Html styled(const char* name, const std::string& classes, const Html& content = {});

/// One that has no end tag in HTML, like img.
Html void_element(const char* name, const Attributes& attributes);

using Row = std::vector<Html>;

/// The first row is the head. `alignment` has an "l" or an "r" for each column, and its last one
/// also serves any further columns.
Html table(const std::vector<Row>& rows, std::string_view alignment);

/// `width` and `height` are its largest size. `label` is for screen readers.
Html svg(double width, double height, const std::string& label, const Html& content);

/// Four significant digits, and a dash for NaN.
std::string format_number(double value);

/// "12,345".
std::string format_count(int64_t count);

/// "2026-01-31 23:59:59".
std::string format_utc(double unix_seconds);

/// At most `characters` of UTF-8 text, the last of them an ellipsis if it was cut.
std::string shortened(const std::string& text, size_t characters);

// Line charts over the steps, as SVG.

struct Series {
  std::string name;
  std::string classes;  ///< In style.css, which gives each its colour and dashes.
  const Curve* curve;
};

struct Chart {
  std::string title;
  std::vector<Series> series;
  int64_t last_step = 1;
  std::vector<int64_t> resumes;  ///< Steps to mark.
  bool may_be_logarithmic = false;
};

/// Empty if no series has a finite value.
Html draw(const Chart& chart);

}  // namespace convoy::report
