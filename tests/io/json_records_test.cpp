#include "convoy/io/text/json_records.h"

#include "convoy/base/error.h"
#include "support/catch.h"

namespace convoy {
namespace {

/// Each record's line and its field "a".
std::string records_in(const std::string& text) {
  std::string found;
  TextReader file(stream_of(text), "");
  visit_json_records(file, [&](const Tree& record, int64_t line) {
    found += fmt::format("{}:{} ", line, record.at("a").text());
  });
  return found;
}

TEST_CASE("records come from a JSON list or from JSON Lines, with their lines") {
  CHECK(records_in("[\n {\"a\": \"x\"},\r\n {\"b\": {\"c\": [1]},\n\"a\": \"y\"}]\n") ==
        "2:x 3:y ");
  CHECK(records_in("{\"a\": \"}\\\"\"}\n\n{\"a\": \"{\\\\\"}") == "1:}\" 3:{\\ ");
  CHECK(records_in(" [ ] ").empty());
}

TEST_CASE("a record stays whole across the pieces in which a file is read") {
  const std::string long_text(1'100'000, 'x');
  CHECK(records_in(fmt::format(R"([{{"a":"{}"}},{{"a":"z"}}])", long_text)) ==
        "1:" + long_text + " 1:z ");
}

TEST_CASE("broken JSON is refused with its line") {
  CHECK_THROWS_WITH(records_in("{\"a\": \"x\"}\n{\"a\": \"y}\n{\"a\": \"z\"}"),
                    mentions("record at line 2: not valid JSON"));
  CHECK_THROWS_WITH(records_in("[{\"a\": \"x\"}\n"),
                    mentions("line 2: expected ',' or ']', found the end"));
  CHECK_THROWS_WITH(records_in("[\"a\"]"), mentions("line 1: expected a record"));
  CHECK_THROWS_WITH(records_in("[]\n[]"), mentions("line 2: expected nothing after the list"));
}

}  // namespace
}  // namespace convoy
