// Hugging Face's tokenizers library holds three versions of Unicode: 16 in its regular expressions,
// 17 in its test for digits, and 9 in its NFC. These make PCRE2 (with Unicode 14 to 16) and
// utf8proc agree with it. tools/python/tokenizer_check.py compares every code point.
#pragma once

#include <string>
#include <string_view>

namespace convoy::bpe {

/// The class of characters that the pre-tokenizer Digits splits off.
constexpr const char* digit_class = R"([\p{N}\x{11de0}-\x{11de9}\x{16ff4}-\x{16ff6}])";

/// The text for regular expressions to search. Each character that PCRE2 may put in another class
/// than the library does is replaced by an old one of the right class, and of as many bytes.
std::string with_stand_ins(std::string_view text);

/// NFC as the library has it. Throws InputError on an endless run of combining marks.
std::string library_nfc(std::string_view text);

}  // namespace convoy::bpe
