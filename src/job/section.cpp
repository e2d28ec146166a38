#include "convoy/job/section.h"

#include <cmath>

namespace convoy {
namespace {

std::string describe_bounds(Bounds bounds) {
  const auto show = [](double value) {
    return value == std::floor(value) ? fmt::format("{:.0f}", value) : format_real(value);
  };
  if (bounds.highest == Bounds().highest) {
    return bounds.lowest == -bounds.highest ? "finite"
                                            : fmt::format("at least {}", show(bounds.lowest));
  }
  return fmt::format("from {} to {}", show(bounds.lowest), show(bounds.highest));
}

std::vector<Tree> as_items(const Tree& value) {
  return value.is(Tree::Kind::list) ? value.items() : std::vector<Tree>{value};
}

}  // namespace

Section::Section(Tree& table, std::string title, const KeysByChoice* tables)
    : table_(&table), title_(std::move(title)), tables_(tables) {
  if (!table.is(Tree::Kind::table)) fail("expected a table of keys, found {}", table.describe());
}

void Section::fail(const std::string& problem) const {
  throw JobError("{}: {}: {}", table_->origin, title_, problem);
}

void Section::fail_at(std::string_view key, const std::string& problem) const {
  const Tree* value = table_->find(key);
  throw JobError("{}: {}: {}", (value != nullptr ? value : table_)->origin, title_, problem);
}

void Section::wrong_type(std::string_view key, const Tree& found, const char* wanted) const {
  const char* fix = "";
  if (found.is(Tree::Kind::text)) {
    const std::string& text = found.text();
    const bool is_number = !text.empty() && text.find_first_not_of("0123456789.eE+-") == text.npos;
    const bool is_flag = lowercase(text) == "true" || lowercase(text) == "false";
    if (is_number || is_flag) fix = "; write it without quotes, in lower case";
  } else if (std::string_view(wanted) == "a string" && found.items().empty()) {
    fix = "; put it in quotes";
  }
  fail_at(key, "'{}' must be {}, found {}{}", key, wanted, found.describe(), fix);
}

const Tree& Section::raw(std::string_view key) const {
  if (!has(key)) fail("the key '{}' is missing; add {} = ...", key, key);
  return table_->at(key);
}

const Tree& Section::value_or(std::string_view key, std::optional<Tree> fallback) {
  if (!has(key) && fallback) table_->set(key, std::move(*fallback)).origin = table_->origin;
  return raw(key);
}

double Section::as_real(std::string_view key, const Tree& value, Bounds bounds) const {
  if (!value.is(Tree::Kind::real) && !value.is(Tree::Kind::integer)) {
    wrong_type(key, value, "a number");
  }
  const double number = value.real();
  if (!(number >= bounds.lowest && number <= bounds.highest)) {
    fail_at(key, "'{}' must be {}, found {}", key, describe_bounds(bounds), value.describe());
  }
  return number;
}

int64_t Section::as_integer(std::string_view key, const Tree& value, Bounds bounds) const {
  // People write steps = 1e5.
  const bool is_whole = value.is(Tree::Kind::real) && value.real() == std::floor(value.real());
  if (!value.is(Tree::Kind::integer) && !is_whole) wrong_type(key, value, "a whole number");
  const double number = as_real(key, value, bounds);
  return is_whole ? static_cast<int64_t>(number) : value.integer();
}

int64_t Section::integer(std::string_view key, Bounds bounds, std::optional<int64_t> fallback) {
  return as_integer(key, value_or(key, fallback), bounds);
}

double Section::real(std::string_view key, Bounds bounds, std::optional<double> fallback) {
  return as_real(key, value_or(key, fallback), bounds);
}

bool Section::flag(std::string_view key, bool fallback) {
  const Tree& value = value_or(key, fallback);
  if (!value.is(Tree::Kind::boolean)) wrong_type(key, value, "true or false");
  return value.boolean();
}

std::string Section::text(std::string_view key, const std::optional<std::string>& fallback) {
  const Tree& value = value_or(key, fallback);
  if (!value.is(Tree::Kind::text)) wrong_type(key, value, "a string");
  return value.text();
}

std::string Section::choice(std::string_view key, const std::vector<std::string>& choices,
                            const std::optional<std::string>& fallback) {
  const std::string typed = text(key, fallback);
  std::string chosen = lowercase(trim(typed));
  if (!is_among(chosen, choices)) fail_at(key, describe_unknown(key, typed, choices));
  const std::string origin = raw(key).origin;
  table_->set(key, chosen).origin = origin;
  return chosen;
}

Shape Section::integers(std::string_view key, Bounds bounds, const std::optional<Shape>& fallback) {
  std::optional<Tree> listed;
  if (fallback) listed = fallback->size() == 1 ? Tree(fallback->front()) : Tree::list_of(*fallback);
  auto values = transformed(as_items(value_or(key, listed)),
                            [&](const Tree& item) { return as_integer(key, item, bounds); });
  if (values.empty()) wrong_type(key, raw(key), "one or more whole numbers");
  return values;
}

std::vector<double> Section::reals(std::string_view key, Bounds bounds,
                                   const std::vector<double>& fallback) {
  auto values = transformed(as_items(value_or(key, Tree::list_of(fallback))),
                            [&](const Tree& item) { return as_real(key, item, bounds); });
  if (values.empty()) wrong_type(key, raw(key), "one or more numbers");
  return values;
}

std::vector<std::string> Section::texts(std::string_view key) const {
  std::vector<std::string> values;
  if (!has(key)) return values;
  for (const Tree& item : as_items(raw(key))) {
    if (!item.is(Tree::Kind::text)) wrong_type(key, item, "one or more strings");
    values.push_back(item.text());
  }
  return values;
}

Shape Section::per_axis(std::string_view key, size_t axes, Bounds bounds,
                        const std::optional<Shape>& fallback) {
  Shape values = integers(key, bounds, fallback);
  if (values.size() == 1) values.resize(axes, values[0]);
  if (values.size() != axes) {
    fail_at(
        key,
        "'{}' has {} values, but the input has {} spatial axes; give one value, or one per axis",
        key, values.size(), axes);
  }
  return values;
}

Section Section::section(std::string_view key) {
  value_or(key, Tree::table());
  Tree& table = *table_->find(key);
  if (!title_.starts_with('[')) return {table, fmt::format("[{}]", key), tables_};
  return {table, fmt::format("{}.{}]", title_.substr(0, title_.size() - 1), key)};
}

std::string Section::choose(std::string_view key, const KeysByChoice& choices,
                            const std::optional<std::string>& fallback) {
  std::string chosen = choice(key, keys_of(choices), fallback);
  for (const auto& [other, keys] : choices) {
    for (const std::string& extra : keys) {
      if (!has(extra) || is_among(extra, choices.at(chosen))) continue;
      fail_at(extra, "'{}' has no meaning with {} = \"{}\"; remove it, or use \"{}\"", extra, key,
              chosen, other);
    }
  }
  return chosen;
}

}  // namespace convoy
