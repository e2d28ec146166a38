#include "convoy/io/text/utf8.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "convoy/base/error.h"
#include "convoy/io/text/unicode.h"

namespace convoy {
namespace {

using namespace std::string_view_literals;

constexpr int64_t decoding_piece_bytes = 1 << 20;
constexpr std::string_view utf8_mark = "\xef\xbb\xbf";

/// Null without a byte-order mark.
const char* marked_encoding(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, const char*>, 5> marks{
      {{utf8_mark, "UTF-8"},
       {"\xff\xfe\0\0"sv, "UTF-32LE"},
       {"\0\0\xfe\xff"sv, "UTF-32BE"},
       {"\xff\xfe", "UTF-16LE"},
       {"\xfe\xff", "UTF-16BE"}}};
  for (const auto& [mark, encoding] : marks) {
    if (start.starts_with(mark)) return encoding;
  }
  return nullptr;
}

/// Text ends at a NUL, and at a number beyond Unicode's, which glibc's iconv lets through.
size_t text_length(std::string_view decoded) {
  std::string_view rest = decoded;
  while (!rest.empty() && rest[0] != '\0') {
    const size_t length = character_length(rest);
    if (length == 0) break;
    rest.remove_prefix(length);
  }
  return decoded.size() - rest.size();
}

}  // namespace

/// Owns an iconv descriptor.
class Recoder {
 public:
  explicit Recoder(const std::string& encoding)
      : descriptor_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<intptr_t>(descriptor_) != -1) return;
    throw InputError(
        "this system knows no encoding '{}'; give a name that `iconv -l` lists, such as cp1252, "
        "latin1, gbk or utf-16le",
        encoding);
  }
  ~Recoder() { iconv_close(descriptor_); }
  Recoder(const Recoder&) = delete;
  Recoder& operator=(const Recoder&) = delete;

  /// Moves `bytes` to the end of `text`, and returns false where it stops at bad ones. Unless they
  /// are the last, an unfinished character stays in `bytes` for the next call.
  bool recode(std::string& bytes, bool are_last, std::string& text) {
    char* from = bytes.data();
    size_t unread = bytes.size();
    int error = E2BIG;
    while (error == E2BIG) error = step(&from, &unread, text);
    bytes.erase(0, bytes.size() - unread);
    // Some encodings hold a letter back until they see whether an accent follows.
    if (are_last && error == 0) error = step(nullptr, nullptr, text);
    return error == 0 || (error == EINVAL && !are_last);
  }

 private:
  /// Returns iconv's errno, or 0.
  int step(char** from, size_t* unread, std::string& text) {
    const size_t done = text.size();
    size_t room = (unread != nullptr ? *unread : 0) + 64;
    text.resize(done + room);
    char* to = &text[done];
    const bool has_failed = iconv(descriptor_, from, unread, &to, &room) == SIZE_MAX;
    const int error = has_failed ? errno : 0;
    text.resize(text.size() - room);
    return error;
  }

  iconv_t descriptor_;
};

void check_encoding(const std::string& encoding) {
  if (!encoding.empty()) recoded("", encoding);
}

bool has_byte_order_mark(std::string_view start) {
  return marked_encoding(start) != nullptr;
}

TextReader::TextReader(std::unique_ptr<Stream> stream, const std::string& encoding)
    : stream_(std::move(stream)),
      undecoded_(stream_->read_up_to(4)),
      encoding_(encoding.empty() ? "UTF-8" : encoding),
      has_mark_(has_byte_order_mark(undecoded_)) {
  if (has_mark_) encoding_ = marked_encoding(undecoded_);
  recoder_ = std::make_unique<Recoder>(encoding_);
}

TextReader::~TextReader() = default;

std::string TextReader::next() {
  std::string text;
  while (text.empty() && !is_at_end_) {
    const std::string piece = stream_->read_up_to(decoding_piece_bytes);
    is_at_end_ = piece.empty();
    undecoded_ += piece;
    const bool is_good = recoder_->recode(undecoded_, is_at_end_, text);
    while (last_byte_ == 0 && text.starts_with(utf8_mark)) text.erase(0, utf8_mark.size());
    const size_t length = text_length(text);
    count_lines(std::string_view(text).substr(0, length));
    if (is_good && length == text.size()) continue;
    throw InputError("line {} is not {} text{}{}", line_, encoding_,
                     length < text.size() && text[length] == 0 ? " (it has a NUL byte)" : "",
                     has_mark_
                         ? ", as the byte-order mark says the file is; correct that line"
                         : "; name the file's encoding with --encoding, such as cp1252 (Western"
                           " Windows), cp1251 (Cyrillic), gbk, cp932 (Japanese) or utf-16le");
  }
  return text;
}

void TextReader::count_lines(std::string_view text) {
  for (const char byte : text) {
    if (byte == '\r' || (byte == '\n' && last_byte_ != '\r')) ++line_;
    last_byte_ = byte;
  }
}

std::string decoded_text(std::string_view file, const std::string& encoding) {
  TextReader reader(stream_of(file), encoding);
  std::string text;
  text.reserve(file.size());
  for (std::string piece; !(piece = reader.next()).empty();) text += piece;
  return text;
}

std::string recoded(std::string_view bytes, const std::string& encoding) {
  std::string undecoded(bytes);
  std::string text;
  if (Recoder(encoding).recode(undecoded, true, text)) return text;
  throw InputError("it is not {} text", encoding);
}

std::string as_utf8(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const size_t length = character_length(name);
    const auto byte = static_cast<uint8_t>(name[0]);
    text += name.substr(0, length);
    if (length == 0) text += fmt::format("\\x{:02x}", byte);
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

}  // namespace convoy
