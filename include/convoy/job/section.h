// Strict reading of one table of a job file.
#pragma once

#include <limits>
#include <map>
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

/// The range of a number, with both ends included.
struct Bounds {
  double lowest = 0;
  double highest = std::numeric_limits<double>::max();
};

/// For sizes, counts and steps. The upper bound keeps sums and products of a few of them from
/// overflowing.
constexpr Bounds positive_count{1, 1e9};
constexpr Bounds any_count{0, 1e9};
constexpr Bounds not_negative{};
constexpr Bounds unit_range{0, 1};

/// The keys that go with each of several names, such as those of the tasks or of a file's tables.
using KeysByChoice = std::map<std::string, std::vector<std::string>>;

/// Each getter checks type and range, and throws JobError with the file, the line, what was found
/// and the fix. A key without a default is required. Defaults are written into the table, which
/// thus ends up fully resolved.
class Section {
 public:
  /// `title` is for messages: "[train]", "layer 'head' (dense)". For the top of a file, `tables`
  /// gives the keys of the tables in it, so that a misplaced key can be told where it belongs.
  Section(Tree& table, std::string title, const KeysByChoice* tables = nullptr);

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

  /// Reads one of `choices`, in any letter case.
  std::string choice(std::string_view key, const std::vector<std::string>& choices,
                     const std::optional<std::string>& fallback = {});

  /// Reads one of `choices` likewise, and refuses the keys that only other choices would use.
  std::string choose(std::string_view key, const KeysByChoice& choices,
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

  /// These throw JobError, placed at the table or at its `key`.
  [[noreturn]] void fail(const std::string& problem) const;
  [[noreturn]] void fail_at(std::string_view key, const std::string& problem) const;
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<const Args&...> problem, const Args&... args) const
      requires(sizeof...(Args) > 0) {
    fail(fmt::format(problem, args...));
  }
  template <class... Args>
  [[noreturn]] void fail_at(std::string_view key, fmt::format_string<const Args&...> problem,
                            const Args&... args) const requires(sizeof...(Args) > 0) {
    fail_at(key, fmt::format(problem, args...));
  }

 private:
  const Tree& value_or(std::string_view key, std::optional<Tree> fallback);
  int64_t as_integer(std::string_view key, const Tree& value, Bounds bounds) const;
  double as_real(std::string_view key, const Tree& value, Bounds bounds) const;
  [[noreturn]] void wrong_type(std::string_view key, const Tree& found, const char* wanted) const;

  Tree* table_;
  std::string title_;
  const KeysByChoice* tables_;
};

/// Says that `typed` is not among the `choices` for `what`, and what to write. A feature that
/// PyTorch has and convoy lacks is not taken for a typing error.
std::string describe_unknown(std::string_view what, const std::string& typed,
                             const std::vector<std::string>& choices);

/// A name as it is compared with PyTorch's: "BatchNorm2d" and "batch_norm" are both "batchnorm".
std::string bare_name(const std::string& name);

/// A path with ${VAR} and ~ expanded, made absolute, and written back that way. It is relative to
/// `folder`, or to the current folder where it came from the command line.
Path read_path(Section& section, std::string_view key, const Path& folder);

/// A size or a duration above zero, as people type them.
int64_t read_bytes(Section& section, std::string_view key);
double read_seconds(Section& section, std::string_view key);

}  // namespace convoy
