// Bytes as text, in the standard alphabet and with padding.
#pragma once

#include <string>
#include <string_view>

namespace convoy {

std::string to_base64(std::string_view bytes);

/// Throws InputError, with only the cause, for a character outside the alphabet.
std::string from_base64(std::string_view text);

}  // namespace convoy
