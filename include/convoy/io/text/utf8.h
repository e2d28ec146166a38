// Turns bytes into UTF-8, with iconv. Text is UTF-8 already, unless a byte-order mark or else an
// `encoding` says otherwise. That is the value of --encoding, and empty where there is none.
// Failures throw InputError with only the cause.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "convoy/io/stream.h"

namespace convoy {

/// Throws unless iconv knows it.
void check_encoding(const std::string& encoding);

bool has_byte_order_mark(std::string_view start);

class Recoder;

/// Decodes a text of any length piece by piece.
class TextReader {
 public:
  TextReader(std::unique_ptr<Stream> stream, const std::string& encoding);
  ~TextReader();

  /// Some whole characters, without the byte-order mark; none only at the end. Refuses the first
  /// line that is not text in that encoding.
  std::string next();

 private:
  void count_lines(std::string_view text);

  std::unique_ptr<Stream> stream_;
  std::string undecoded_;
  std::string encoding_;
  bool has_mark_ = false;
  std::unique_ptr<Recoder> recoder_;
  int64_t line_ = 1;
  char last_byte_ = 0;  ///< Of the text so far.
  bool is_at_end_ = false;
};

/// All that a TextReader gives.
std::string decoded_text(std::string_view file, const std::string& encoding);

/// A short text, such as a name, whose encoding is known.
std::string recoded(std::string_view bytes, const std::string& encoding);

/// Bytes that are not UTF-8 become "\xNN".
std::string as_utf8(std::string_view name);

}  // namespace convoy
