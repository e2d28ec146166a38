#include "convoy/base/tree.h"

#include <algorithm>

#include "convoy/base/error.h"

namespace convoy {

Tree Tree::list() {
  Tree result;
  result.kind_ = Kind::list;
  return result;
}

Tree Tree::table(std::initializer_list<std::pair<std::string, Tree>> entries) {
  Tree result;
  result.kind_ = Kind::table;
  for (const auto& [key, value] : entries) result.set(key, value);
  return result;
}

void Tree::expect(Kind kind, const char* name) const {
  if (kind_ == kind) return;
  throw InputError("{}expected {}, found {}", origin.empty() ? "" : origin + ": ", name,
                   describe());
}

bool Tree::boolean() const {
  expect(Kind::boolean, "true or false");
  return integer_ != 0;
}

int64_t Tree::integer() const {
  expect(Kind::integer, "a whole number");
  return integer_;
}

double Tree::real() const {
  if (kind_ == Kind::integer) return static_cast<double>(integer_);
  expect(Kind::real, "a number");
  return real_;
}

const std::string& Tree::text() const {
  expect(Kind::text, "a string");
  return text_;
}

void Tree::push(Tree item) {
  expect(Kind::list, "a list");
  items_.push_back(std::move(item));
}

const Tree* Tree::find(std::string_view key) const {
  const auto found = std::find(keys_.begin(), keys_.end(), key);
  return found == keys_.end() ? nullptr : &items_[found - keys_.begin()];
}

Tree* Tree::find(std::string_view key) {
  return const_cast<Tree*>(std::as_const(*this).find(key));
}

const Tree& Tree::at(std::string_view key) const {
  expect(Kind::table, "a table");
  if (const Tree* value = find(key)) return *value;
  throw InputError("{}the key '{}' is missing", origin.empty() ? "" : origin + ": ", key);
}

const Tree& Tree::get(std::string_view key) const {
  static const Tree null;
  return has(key) ? at(key) : null;
}

int64_t Tree::integer_or(std::string_view key, int64_t fallback) const {
  return get(key).is(Kind::null) ? fallback : at(key).integer();
}

double Tree::real_or(std::string_view key, double fallback) const {
  return get(key).is(Kind::null) ? fallback : at(key).real();
}

std::string Tree::text_or(std::string_view key, const std::string& fallback) const {
  return get(key).is(Kind::null) ? fallback : at(key).text();
}

void Tree::merge(const Tree& fields) {
  for (const std::string& key : fields.keys()) set(key, fields.at(key));
}

Tree& Tree::set(std::string_view key, Tree value) {
  expect(Kind::table, "a table");
  if (Tree* existing = find(key)) return *existing = std::move(value);
  add(std::string(key), std::move(value));
  return items_.back();
}

void Tree::add(std::string key, Tree value) {
  expect(Kind::table, "a table");
  keys_.push_back(std::move(key));
  items_.push_back(std::move(value));
}

void Tree::erase(std::string_view key) {
  const auto found = std::find(keys_.begin(), keys_.end(), key);
  if (found == keys_.end()) return;
  items_.erase(items_.begin() + (found - keys_.begin()));
  keys_.erase(found);
}

std::string Tree::describe() const {
  switch (kind_) {
    case Kind::boolean:
      return integer_ != 0 ? "true" : "false";
    case Kind::integer:
      return fmt::format("the number {}", integer_);
    case Kind::real:
      return fmt::format("the decimal number {}", real_);
    case Kind::text:
      return fmt::format("the string \"{}\"", text_);
    case Kind::list:
      return fmt::format("a list of {}", count_of(std::ssize(items_), "value"));
    case Kind::table:
      return "a table";
    case Kind::null:
      break;
  }
  return "nothing";
}

}  // namespace convoy
