// A plain JSON- or TOML-like value, which keeps the parsers' heavy headers out of other files.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace convoy {

class Tree {
 public:
  enum class Kind { null, boolean, integer, real, text, list, table };

  Tree() = default;
  template <std::integral T>
  Tree(T value)
      : kind_(std::same_as<T, bool> ? Kind::boolean : Kind::integer),
        integer_(static_cast<int64_t>(value)) {}
  Tree(double value) : kind_(Kind::real), real_(value) {}
  Tree(std::string value) : kind_(Kind::text), text_(std::move(value)) {}
  Tree(const char* value) : Tree(std::string(value)) {}

  static Tree list();
  static Tree table(std::initializer_list<std::pair<std::string, Tree>> entries = {});

  template <class Values>
  static Tree list_of(const Values& values) {
    Tree result = list();
    for (const auto& value : values) result.push(value);
    return result;
  }

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }

  /// These throw InputError on another kind. real() also takes an integer.
  bool boolean() const;
  int64_t integer() const;
  double real() const;
  const std::string& text() const;

  /// A list's items, or a table's values in the order of keys().
  const std::vector<Tree>& items() const { return items_; }
  std::vector<Tree>& items() { return items_; }
  void push(Tree item);

  /// Tables keep their keys in insertion order.
  const std::vector<std::string>& keys() const { return keys_; }
  const Tree* find(std::string_view key) const;
  Tree* find(std::string_view key);
  const Tree& at(std::string_view key) const;  ///< Throws InputError when missing.
  bool has(std::string_view key) const { return find(key) != nullptr; }

  /// For keys that may be missing or null. get() then gives null, which has no keys either.
  const Tree& get(std::string_view key) const;
  int64_t integer_or(std::string_view key, int64_t fallback) const;
  double real_or(std::string_view key, double fallback) const;
  std::string text_or(std::string_view key, const std::string& fallback) const;

  /// Sets each key of `fields`.
  void merge(const Tree& fields);
  Tree& set(std::string_view key, Tree value);
  /// For a key that the table is known to lack. Unlike set() it does not search the others.
  void add(std::string key, Tree value);
  void erase(std::string_view key);

  /// For messages: `the string "x"`, `the number 3`, `a table`.
  std::string describe() const;

  /// Where the value was written, such as "job.toml:12". May be empty.
  std::string origin;

 private:
  void expect(Kind kind, const char* name) const;

  Kind kind_ = Kind::null;
  int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Tree> items_;
};

/// JSON on one line, or indented. Non-finite numbers become null, and invalid UTF-8 becomes U+FFFD.
std::string to_json(const Tree& tree, bool indented = false);

/// Throws InputError, naming `source`. A value takes some 200 bytes of memory, so text from
/// strangers needs `most_values`.
Tree parse_json(std::string_view text, const std::string& source, int64_t most_values = INT64_MAX);

/// For a table of long lists of tables: calls visit(key of the list, item) for each item, and keeps
/// none. Throws InputError, naming `source`.
void visit_json_lists(std::string_view text, const std::string& source,
                      const std::function<void(const std::string&, const Tree&)>& visit);

}  // namespace convoy
