#include "convoy/io/text/json_records.h"

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"

namespace convoy {
namespace {

/// Finds where each record starts and ends, and leaves all that lies within it to the parser.
class RecordScanner {
 public:
  explicit RecordScanner(TextReader& file) : file_(file) {}

  /// Skips white space, and returns the next byte without taking it; 0 at the end.
  char peek() {
    while (has_more() && contains(" \t\r\n", {&text_[at_], 1})) take();
    return has_more() ? text_[at_] : '\0';
  }

  bool take_if(char wanted) {
    if (peek() != wanted) return false;
    take();
    return true;
  }

  void read_record(const std::function<void(const Tree&, int64_t)>& visit) {
    if (peek() != '{') refuse(R"(a record such as {"text": "..."})");
    const int64_t line = line_;
    const std::string source = fmt::format("the record at line {}", line);
    visit(parse_json(take_table(source), source, input_limit::json_values), line);
  }

  [[noreturn]] void refuse(const char* expected) {
    const std::string_view rest = peek() != '\0' ? std::string_view(text_).substr(at_) : "";
    const std::string found = fmt::format("'{:.20}'", rest.substr(0, rest.find_first_of("\r\n")));
    throw InputError(
        "line {}: expected {}, found {}; the file must be a JSON list of records, or have one on "
        "each line",
        line_, expected, rest.empty() ? "the end" : found);
  }

 private:
  bool has_more() {
    if (at_ < text_.size()) return true;
    text_ = file_.next();
    at_ = 0;
    return !text_.empty();
  }

  char take() {
    const char byte = text_[at_++];
    if (byte == '\r' || (byte == '\n' && last_ != '\r')) ++line_;
    return last_ = byte;
  }

  /// Up to the brace that closes it, or as far as it can be JSON.
  std::string take_table(const std::string& source) {
    std::string table;
    int64_t depth = 0;
    bool is_in_text = false;
    bool is_escaped = false;
    while (has_more()) {
      const char byte = take();
      table += byte;
      if (is_in_text && byte == '\n') break;
      if (byte == '"' && !is_escaped) is_in_text = !is_in_text;
      is_escaped = is_in_text && byte == '\\' && !is_escaped;
      if (!is_in_text && byte == '{') ++depth;
      if (!is_in_text && byte == '}' && --depth == 0) break;
      if (std::ssize(table) < input_limit::record_bytes) continue;
      throw InputError(
          "{} lacks its closing brace, or is over the limit of {}; the file must be a JSON list of "
          "records, or have one on each line",
          source, format_bytes(input_limit::record_bytes));
    }
    return table;
  }

  TextReader& file_;
  std::string text_;
  size_t at_ = 0;
  int64_t line_ = 1;
  char last_ = 0;
};

}  // namespace

void visit_json_records(TextReader& file, const std::function<void(const Tree&, int64_t)>& visit) {
  RecordScanner scanner(file);
  if (!scanner.take_if('[')) {
    while (scanner.peek() != '\0') scanner.read_record(visit);
    return;
  }
  for (bool is_first = true; !scanner.take_if(']'); is_first = false) {
    if (!is_first && !scanner.take_if(',')) scanner.refuse("',' or ']'");
    scanner.read_record(visit);
  }
  if (scanner.peek() != '\0') scanner.refuse("nothing after the list");
}

}  // namespace convoy
