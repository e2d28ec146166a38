// Which fields of a JSON record hold its text, or its prompt and response. Failures throw
// InputError.
#pragma once

#include <functional>
#include <optional>

#include "convoy/convert/convert.h"

namespace convoy {

struct TextRecord {
  std::optional<std::string> prompt;  ///< Laid out. A document has none.
  std::string text;                   ///< The document, or the response.
};

/// Reads the records of a conversion's files, which must all be of one kind.
class RecordReader {
 public:
  explicit RecordReader(const ConvertOptions& options);

  /// Calls use() with each record but empty documents and, with --skip-bad, bad ones. An
  /// InputError from use() gets the record's line.
  void read(const Path& file, const std::function<void(TextRecord)>& use);

  /// These tell of the records so far.
  bool has_prompts() const { return kind_ && kind_ != Kind::document; }
  const std::vector<std::string>& skipped() const { return skipped_; }
  /// Logs which fields were used and which not, and returns that for the record of preprocessing.
  Tree report() const;

 private:
  /// In a record of `input` and `output` alone, the input is the prompt.
  enum class Kind { document, input_and_response, prompt_and_response };

  std::pair<Kind, TextRecord> record_of(const Tree& table);
  /// The table's field for that purpose: the `named` one, or else the only one of the `usual`.
  const std::string* find_field(const Tree& table, const char* flag, const std::string& named,
                                std::initializer_list<std::string_view> usual) const;
  std::string use_field(const Tree& table, const std::string& key, bool may_be_null = false);

  const ConvertOptions& options_;
  std::string template_;
  std::optional<Kind> kind_;
  std::vector<std::string> first_keys_;
  std::vector<std::string> used_keys_;
  std::vector<std::string> skipped_;
  int64_t empty_documents_ = 0;
};

}  // namespace convoy
