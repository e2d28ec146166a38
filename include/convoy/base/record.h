// Plain structs that are stored or printed as JSON. A struct lists its members once, and
// to_tree() and from_tree() follow that list:
//
//   struct QueuedJob {
//     std::string id;
//     std::optional<int> status;
//     CONVOY_FIELDS(id, status)
//   };
//
// A field may be a number, a bool, a string, a Path, a CONVOY_ENUM, another record, or a list of
// those, and reading requires it. An optional or a Tree may be absent, and is left out when empty.
#pragma once

#include <cmath>
#include <optional>

#include "convoy/base/files.h"

/// Each key is its member's name. A member's member, such as `summary.step`, has the key "step".
/// If the struct has a Tree called `stored`, reading keeps the whole table there, and writing
/// starts from it, so that the keys without a member survive.
#define CONVOY_FIELDS(...)                                     \
  static constexpr std::string_view field_list = #__VA_ARGS__; \
  void with_fields(const auto& visit) {                        \
    visit(__VA_ARGS__);                                        \
  }                                                            \
  void with_fields(const auto& visit) const {                  \
    visit(__VA_ARGS__);                                        \
  }

/// Declares an enum whose values are stored under their names.
#define CONVOY_ENUM(Enum, ...)                  \
  enum class Enum { __VA_ARGS__ };              \
  constexpr std::string_view value_list(Enum) { \
    return #__VA_ARGS__;                        \
  }

namespace convoy {

/// An optional field that is written as null, and not left out, once it has been given no value.
template <class T>
struct Nullable : std::optional<T> {
  Nullable() = default;
  Nullable(std::optional<T> given) : std::optional<T>(std::move(given)), is_given(true) {}

  bool is_given = false;
};

/// Throws NewerFormatError, naming `file`, if the record's format_version is above `known`.
void require_known_format(const Tree& record, const Path& file, const char* kind, int64_t known);

namespace record_detail {

/// The names in one of the macros' lists.
std::vector<std::string> names_in(std::string_view list);

/// Where `name` stands in such a list. Throws InputError if it is not there.
int position_in(std::string_view list, const Tree& name);

template <class Record>
void for_each_field(Record& value, const auto& visit) {
  static const std::vector<std::string> keys = names_in(Record::field_list);
  auto key = keys.begin();
  value.with_fields([&](auto&... fields) { (visit(*key++, fields), ...); });
}

template <class T>
concept Optional = requires(T value) {
  value.has_value();
};

template <class T>
concept MayBeNull = requires(T value) {
  value.is_given;
};

}  // namespace record_detail

template <class Enum>
std::string enum_name(Enum value) {
  return record_detail::names_in(value_list(value)).at(static_cast<size_t>(value));
}

/// A record's fields are written over `tree`, whose other keys stay.
template <class T>
Tree to_tree(const T& value, Tree tree = {}) {
  if constexpr (requires { T::field_list; }) {
    if constexpr (requires { value.stored; }) tree = value.stored;
    if (!tree.is(Tree::Kind::table)) tree = Tree::table();
    const auto write = [&]<class Field>(const std::string& key, const Field& field) {
      Tree item = to_tree(field, tree.get(key));
      bool is_written = !item.is(Tree::Kind::null);
      if constexpr (record_detail::MayBeNull<Field>) is_written = field.is_given;
      if (!is_written && !tree.get(key).is(Tree::Kind::null)) tree.erase(key);
      if (is_written) tree.set(key, std::move(item));
    };
    record_detail::for_each_field(value, write);
    return tree;
  } else if constexpr (record_detail::Optional<T>) {
    return value ? to_tree(*value, std::move(tree)) : Tree();
  } else if constexpr (std::is_enum_v<T>) {
    return enum_name(value);
  } else if constexpr (std::is_constructible_v<Tree, T>) {
    return Tree(value);
  } else {
    tree = Tree::list();
    for (const auto& item : value) tree.push(to_tree(item));
    return tree;
  }
}

/// Throws InputError, naming the file, where a key is missing or holds another kind of value.
template <class T>
T from_tree(const Tree& tree) {
  if constexpr (requires { T::field_list; }) {
    T value{};
    if constexpr (requires { value.stored; }) value.stored = tree;
    record_detail::for_each_field(value, [&]<class Field>(const std::string& key, Field& field) {
      const bool is_required = !record_detail::Optional<Field> && !std::same_as<Field, Tree>;
      if (is_required || tree.has(key)) field = from_tree<Field>(tree.at(key));
    });
    return value;
  } else if constexpr (record_detail::Optional<T>) {
    if (tree.is(Tree::Kind::null)) return T(std::nullopt);
    return T(from_tree<typename T::value_type>(tree));
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(record_detail::position_in(value_list(T()), tree));
  } else if constexpr (std::same_as<T, Tree>) {
    return tree;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(std::same_as<T, bool> ? tree.boolean() : tree.integer());
  } else if constexpr (std::is_floating_point_v<T>) {
    return tree.is(Tree::Kind::null) ? NAN : tree.real();  // JSON writes NaN as null.
  } else if constexpr (std::is_convertible_v<std::string, T>) {
    return tree.text();
  } else {
    T list;
    for (const Tree& item : tree.items())
      list.insert(list.end(), from_tree<typename T::value_type>(item));
    return list;
  }
}

}  // namespace convoy
