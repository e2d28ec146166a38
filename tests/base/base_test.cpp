#include "convoy/base/base64.h"
#include "convoy/base/error.h"
#include "convoy/base/files.h"
#include "convoy/base/hash.h"
#include "convoy/base/shape.h"
#include "convoy/base/tree.h"
#include "convoy/base/units.h"
#include "support/catch.h"
#include "support/scratch.h"

using namespace convoy;

TEST_CASE("base64 pads its end, and reads back any bytes") {
  CHECK(to_base64("f") == "Zg==");
  CHECK(to_base64("fo") == "Zm8=");
  CHECK(to_base64("foobar") == "Zm9vYmFy");
  std::string bytes;
  for (int byte = 255; byte >= 0; --byte) {
    CHECK(from_base64(to_base64(bytes)) == bytes);
    bytes += static_cast<char>(byte);
  }
  CHECK_THROWS_AS(from_base64("Zm 8"), InputError);
}

TEST_CASE("sizes are binary however they are spelt") {
  CHECK(parse_bytes("12gb") == int64_t{12} << 30);
  CHECK(parse_bytes(" 1.5 GiB ") == int64_t{3} << 29);
  CHECK(parse_bytes("512M") == int64_t{512} << 20);
  CHECK(parse_bytes("1610285056") == 1610285056);
  for (const char* bad : {"", "GB", "-1G", "1,5G", "1.2.3M", "12 gigs", "99999999P", "nan"}) {
    CHECK_THROWS_AS(parse_bytes(bad), InputError);
  }
  CHECK(format_bytes(int64_t{3} << 29) == "1.5 GiB");
}

TEST_CASE("durations need clear units") {
  CHECK(parse_seconds("120:00:00") == 432000);
  CHECK(parse_seconds("2-12:00:00") == 216000);
  CHECK(parse_seconds("90m") == 5400);
  CHECK(parse_seconds("1h 30min") == 5400);
  CHECK(parse_seconds("0.5s") == 0.5);
  for (const char* bad : {"", "90", "10:00", "1:61:00", "5ms", "-3s", "m"}) {
    CHECK_THROWS_AS(parse_seconds(bad), InputError);
  }
  CHECK(format_seconds(185) == "3m05s");
}

TEST_CASE("sizes that overflow are refused") {
  CHECK(element_count({1 << 20, 1 << 20}) == int64_t{1} << 40);
  CHECK_THROWS_AS(byte_count({1 << 30, 1 << 30, 2}, DType::f32), InputError);
}

TEST_CASE("shares tile their range, and the first is never empty") {
  for (int64_t parts = 1; parts < 12; ++parts) {
    int64_t next = 3;
    for (int64_t i = 0; i < parts; ++i) {
      const Range share = share_of({3, 10}, parts, i);
      CHECK(share.begin == next);
      CHECK(share.size() <= ceil_div(7, parts));
      next = share.end;
    }
    CHECK(next == 10);
    CHECK_FALSE(share_of({3, 10}, parts, 0).empty());
  }
}

TEST_CASE("suggestions find misspellings and nothing else") {
  const std::vector<std::string> keys{"channels", "kernel", "stride", "lr"};
  CHECK(nearest_word("chanels", keys) == "channels");
  CHECK(nearest_word("kernel_size", keys) == "kernel");
  CHECK(nearest_word("LR", keys) == "lr");
  CHECK(nearest_word("banana", keys).empty());
}

TEST_CASE("a pending file appears only when published") {
  const ScratchFolder folder;
  write_file(folder / "a", "old");
  {
    const PendingFile abandoned(folder / "a");
    append_file(abandoned.temporary(), "new");
  }
  CHECK(read_file(folder / "a") == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  write_file(folder / "a", "new");
  CHECK(read_file(folder / "a") == "new");
}

TEST_CASE("JSON keeps order, types and text") {
  const std::string text = R"({"z":[1,2.5,true,null],"a":"\"é\n"})";
  CHECK(to_json(parse_json(text, "x")) == text);
  CHECK_THROWS_WITH(parse_json("{", "x.json"), mentions("x.json"));
  CHECK_THROWS_WITH(parse_json(std::string(100000, '['), "x"), mentions("nested"));
}

TEST_CASE("the hash is XXH3-128") {
  CHECK(Hasher().hex() == "99aa06d3014798d86001c324468d497f");
}
