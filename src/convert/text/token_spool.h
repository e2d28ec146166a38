// Encodes texts in parallel, and keeps their tokens until the splits' sizes are known.
#pragma once

#include <fstream>

#include "convoy/base/clock.h"
#include "convoy/base/shape.h"
#include "convoy/io/text/tokenizer.h"
#include "records.h"

namespace convoy {

/// A row of a dataset's `lengths`. A document is all response.
struct RecordLength {
  int32_t prompt = 0;
  int32_t response = 0;  ///< With the end token.
};

/// The tokens lie in a file beside the output, which has no name and so outlasts no process. Their
/// order is that of the calls, whatever the threads. Bad text throws InputError, and a failing disk
/// Error.
class TokenSpool {
 public:
  TokenSpool(const Tokenizer& tokenizer, const ConvertOptions& options);

  /// The narrowest that holds every token.
  DType type() const { return type_; }

  /// A part of a plain text gets no tokens added, and a record its first tokens and its end token.
  void add_passage(std::string text);
  void add_record(TextRecord record);

  /// Encodes what is still waiting. The two below count only what has been encoded.
  void flush();
  int64_t tokens() const { return tokens_; }
  const std::vector<RecordLength>& records() const { return records_; }

  /// Appends the next `count` tokens, as type(). Nothing may be added after this.
  void read(int64_t count, std::vector<std::byte>& bytes);

 private:
  struct Waiting {
    TextRecord content;
    bool is_record = false;
    std::vector<int32_t> tokens;
    int64_t prompt_tokens = 0;
  };

  void add(Waiting item);
  void encode(Waiting& item) const;
  void store(const Waiting& item);
  void check_written();

  const Tokenizer& tokenizer_;
  const ConvertOptions& options_;
  DType type_;
  std::fstream file_;
  bool is_reading_ = false;

  std::vector<Waiting> waiting_;
  int64_t waiting_bytes_ = 0;
  int64_t tokens_ = 0;
  std::vector<RecordLength> records_;
  Stopwatch since_report_;
};

}  // namespace convoy
