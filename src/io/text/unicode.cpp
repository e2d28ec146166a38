#include "convoy/io/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "convoy/base/text.h"

namespace convoy {
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

const utf8proc_uint8_t* utf8_bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// NFC with more `options`, after `change` has been applied to each character. That may be null.
std::string composed(std::string_view name, int options, utf8proc_custom_func change) {
  const auto all = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map_custom(utf8_bytes(name), std::ssize(name), &result, all, change, nullptr);
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (length == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  return length < 0 ? std::string(name) : std::string(result, result + length);
}

/// How many of the first bytes, which are no whole character, one could start with; at least 1.
size_t unfinished_length(std::string_view bytes) {
  for (size_t length = std::min<size_t>(bytes.size(), 3); length > 1; --length) {
    if (character_length(std::string(bytes.substr(0, length)) + "\x80\x80") > length) return length;
  }
  return 1;
}

}  // namespace

size_t character_length(std::string_view text) {
  utf8proc_int32_t code = 0;
  return std::max<utf8proc_ssize_t>(utf8proc_iterate(utf8_bytes(text), std::ssize(text), &code), 0);
}

bool is_utf8(std::string_view text) {
  if (is_ascii(text)) return true;
  while (const size_t length = character_length(text)) text.remove_prefix(length);
  return text.empty();
}

std::string with_replacement_characters(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    text += length > 0 ? bytes.substr(0, length) : "\xef\xbf\xbd";
    bytes.remove_prefix(length > 0 ? length : unfinished_length(bytes));
  }
  return text;
}

std::string normal_form(std::string_view name) {
  return is_ascii(name) ? std::string(name) : composed(name, 0, nullptr);
}

std::string folded_form(std::string_view name) {
  if (is_ascii(name)) return lowercase(name);
  // Full case folding would also join the different words "Maße" and "Masse".
  return composed(name, UTF8PROC_COMPAT | UTF8PROC_IGNORE,
                  [](utf8proc_int32_t code, void* /*data*/) { return utf8proc_tolower(code); });
}

}  // namespace convoy
