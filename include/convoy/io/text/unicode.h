// UTF-8 characters, and the one form in which names are compared.
#pragma once

#include <string>
#include <string_view>

namespace convoy {

/// The length of the well-formed character that starts `text`, or 0.
size_t character_length(std::string_view text);

bool is_utf8(std::string_view text);

/// With U+FFFD for each byte that is no part of a character, and for each unfinished character.
std::string with_replacement_characters(std::string_view bytes);

/// Unicode's NFC, so that an accent is the same whether it is part of its letter or, as macOS
/// writes it, follows it. Bytes that are not UTF-8 come back unchanged.
std::string normal_form(std::string_view name);

/// What names that look alike have in common: NFKC in lower case, without invisible characters. A
/// no-break space becomes a space, and a full-width digit a digit.
std::string folded_form(std::string_view name);

}  // namespace convoy
