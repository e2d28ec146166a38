// A dataset's text is UTF-8. File names and tables need not be.
#pragma once

#include <string>
#include <string_view>

namespace convoy {

constexpr std::string_view utf8_mark = "\xef\xbb\xbf";

/// The length of the well-formed character that starts `text`, or 0.
size_t character_length(std::string_view text);

/// Other bytes become "\xNN".
std::string as_utf8(std::string_view name);

/// From an encoding that iconv knows. Throws InputError with only the cause.
std::string recoded(std::string_view bytes, const char* encoding);

/// A text file as spreadsheets save it: UTF-8 or UTF-16, with or without a byte order mark, or else
/// Windows-1252. Throws InputError with only the cause.
std::string decoded_text(std::string_view file);

}  // namespace convoy
