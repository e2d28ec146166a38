// Strict reading of one table of a job file.
#pragma once

#include <limits>
#include <optional>

#include "convoy/base/error.h"
#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/base/tree.h"

namespace convoy {

/// An InputError that already names its place in the job file.
class JobError : public InputError {
 public:
  using InputError::InputError;
};

/// Inclusive.
struct Bounds {
  double lowest = 0;
  double highest = std::numeric_limits<double>::max();
};

/// Sizes, counts and steps. The top keeps sums and products of a few of them from overflowing.
constexpr Bounds positive_count{1, 1e9};
constexpr Bounds any_count{0, 1e9};
constexpr Bounds not_negative{};
constexpr Bounds unit_range{0, 1};

/// Each getter checks type and range, and throws JobError with the file, the line, what was found
/// and the fix. A key without a default is required. Defaults are written into the table, which
/// thus ends up fully resolved.
class Section {
 public:
  /// `title` is for messages: "[train]", "layer 'head' (dense)".
  Section(Tree& table, std::string title);

  /// Refuses any other key. Call it first, so that a misspelt key is not reported as a missing one.
  void allow(const std::vector<std::string>& keys) const;

  bool has(std::string_view key) const { return table_->find(key) != nullptr; }
  bool has(std::string_view key, Tree::Kind kind) const { return has(key) && raw(key).is(kind); }
  const Tree& raw(std::string_view key) const;
  Tree& table() { return *table_; }

  int64_t integer(std::string_view key, Bounds bounds, std::optional<int64_t> fallback = {});
  double real(std::string_view key, Bounds bounds, std::optional<double> fallback = {});
  bool flag(std::string_view key, bool fallback);
  std::string text(std::string_view key, const std::optional<std::string>& fallback = {});

  /// One of `choices`, in any letter case.
  std::string choice(std::string_view key, const std::vector<std::string>& choices,
                     const std::optional<std::string>& fallback = {});

  /// A list, or a single number as a list of one.
  Shape integers(std::string_view key, Bounds bounds, const std::optional<Shape>& fallback = {});
  std::vector<double> reals(std::string_view key, Bounds bounds,
                            const std::vector<double>& fallback);

  /// A list of strings, or a single one. None if absent.
  std::vector<std::string> texts(std::string_view key) const;

  /// One number per axis, or one for all of them.
  Shape per_axis(std::string_view key, size_t axes, Bounds bounds,
                 const std::optional<Shape>& fallback = {});

  /// A table inside this one; empty if absent. Adding keys to this one invalidates it.
  Section section(std::string_view key);

  [[noreturn]] void fail(const std::string& problem) const;
  [[noreturn]] void fail_at(std::string_view key, const std::string& problem) const;

 private:
  const Tree& value_or(std::string_view key, std::optional<Tree> fallback);
  int64_t as_integer(std::string_view key, const Tree& value, Bounds bounds) const;
  double as_real(std::string_view key, const Tree& value, Bounds bounds) const;
  [[noreturn]] void wrong_type(std::string_view key, const Tree& found, const char* wanted) const;

  Tree* table_;
  std::string title_;
};

/// A path with ${VAR} and ~ expanded, made absolute, and written back that way. It is relative to
/// `folder`, or to the current folder where it came from the command line.
Path read_path(Section& section, std::string_view key, const Path& folder);

/// A size or a duration above zero, as people type them.
int64_t read_bytes(Section& section, std::string_view key);
double read_seconds(Section& section, std::string_view key);

}  // namespace convoy
