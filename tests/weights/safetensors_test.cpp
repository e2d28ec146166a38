#include "convoy/weights/safetensors.h"

#include <cmath>

#include "convoy/base/error.h"
#include "support/catch.h"
#include "support/scratch.h"

using namespace convoy;
using namespace std::string_literals;

namespace {

std::vector<float> read_three(const std::string& dtype, const std::string& offsets,
                              const std::string& data) {
  const std::string header = fmt::format(
      "{{\"t\":{{\"dtype\":\"{}\",\"shape\":[3],\"data_offsets\":{}}}}}", dtype, offsets);
  const ScratchFolder folder;
  write_file(folder / "t", fmt::format("{}{}{}{}", static_cast<char>(header.size()),
                                       std::string(7, '\0'), header, data));
  std::vector<float> values(3);
  SafetensorsReader(folder / "t").read("t", values);
  return values;
}

}  // namespace

TEST_CASE("half-precision tensors are widened") {
  CHECK(read_three("F16", "[0,6]", "\x00\x3e\x01\x00\x00\xfc"s) ==
        std::vector{1.5F, 0x1p-24F, -INFINITY});
  CHECK(read_three("BF16", "[0,6]", "\xc0\x3f\x00\x00\x00\xc0"s) == std::vector{1.5F, 0.0F, -2.0F});
}

TEST_CASE("a damaged safetensors file is bad input") {
  const std::string twelve(12, '\0');
  CHECK(read_three("F32", "[0,12]", twelve) == std::vector<float>(3));
  CHECK_THROWS_WITH(read_three("F32", "[0,12]", "short"), mentions("cut short"));
  CHECK_THROWS_WITH(read_three("I32", "[0,12]", twelve), mentions("save it as float32"));
  for (const char* offsets : {"[0,8]", "[-4,8]", "[12,0]", "[0]", "\"x\"", "[0,"}) {
    CHECK_THROWS_AS(read_three("F32", offsets, twelve), InputError);
  }
  const ScratchFolder folder;
  write_file(folder / "model.pt", "PK\x03\x04 a pickle in a zip");
  CHECK_THROWS_WITH(SafetensorsReader(folder / "model.pt"), mentions("not a safetensors file"));
}
