// Building messages. Each is one whole format string, so that it can be read and searched for.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

/// A path appears in a message as it is, without quotes.
template <>
struct fmt::formatter<std::filesystem::path> : formatter<std::string_view> {
  auto format(const std::filesystem::path& path, format_context& context) const {
    return formatter<std::string_view>::format(path.native(), context);
  }
};

#include "convoy/base/lists.h"

namespace convoy {

/// The shortest text that reads back as exactly `value`. Stored files hold this form.
std::string format_real(double value);

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

/// Like join(), but a long list ends after `most` parts, with "and 3 more".
std::string join_first(std::vector<std::string> parts, std::string_view separator = ", ",
                       int64_t most = 6);

std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

std::string replace_all(std::string_view text, std::string_view old, std::string_view replacement);
bool contains(std::string_view text, std::string_view part);

/// Whether it holds nothing but ASCII letters, digits and `others`.
bool has_only(std::string_view text, std::string_view others);
bool has_control_character(std::string_view text);
/// Whether it has at least one digit, and nothing else.
bool is_digits(std::string_view text);

/// With "_" for each character that has_only() would refuse.
std::string sanitised(std::string_view text, std::string_view others);

/// The number that the text starts with, or 0.
int64_t leading_integer(std::string_view text);

/// Lines of columns. `alignment` has an "l" or an "r" for each.
std::string format_table(const std::vector<std::vector<std::string>>& rows,
                         std::string_view alignment);

/// "1 rank", "2 ranks".
std::string count_of(int64_t count, std::string_view noun);

/// The choice that `word` is most likely a misspelling of, or "" when none is close.
std::string nearest_word(std::string_view word, const std::vector<std::string>& choices);

/// "did you mean 'x'?" when a choice is close to `word`, else "expected one of: a, b, c".
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

}  // namespace convoy
