#include "utf8.h"

#include <iconv.h>

#include <algorithm>
#include <memory>

#include "convoy/base/error.h"

namespace convoy {
namespace {

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

}  // namespace

size_t character_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

std::string as_utf8(std::string_view name) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  while (!name.empty()) {
    const size_t length = character_length(name);
    const auto byte = static_cast<uint8_t>(name[0]);
    text += name.substr(0, length);
    if (length == 0) text += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string recoded(std::string_view bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(opened) == -1) {
    throw InputError(cat("this system cannot read ", encoding, " text"));
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string source(bytes);
  std::string text(3 * source.size(), '\0');
  char* from = source.data();
  char* to = text.data();
  size_t unread = source.size();
  size_t room = text.size();
  iconv(opened, &from, &unread, &to, &room);
  if (unread > 0) throw InputError(cat("it is neither UTF-8 nor ", encoding, " text"));
  text.resize(text.size() - room);
  return text;
}

std::string decoded_text(std::string_view file) {
  if (file.starts_with("\xff\xfe")) return recoded(file.substr(2), "UTF-16LE");
  if (file.starts_with("\xfe\xff")) return recoded(file.substr(2), "UTF-16BE");
  if (file.size() > 1 && (file[0] == 0) != (file[1] == 0)) {
    return recoded(file, file[0] == 0 ? "UTF-16BE" : "UTF-16LE");
  }
  if (file.starts_with("PK\3\4") || file.find('\0') != std::string::npos) {
    throw InputError("it is not text");
  }
  while (file.starts_with(utf8_mark)) file.remove_prefix(utf8_mark.size());
  return is_utf8(file) ? std::string(file) : recoded(file, "WINDOWS-1252");
}

}  // namespace convoy
