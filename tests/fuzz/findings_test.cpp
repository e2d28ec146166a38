// Small inputs that overflow a number, or claim more than they hold. What a fuzzer finds goes here.
#include "cluster/records.h"
#include "convoy/base/plugin.h"
#include "convoy/base/text.h"
#include "fuzz/target.h"
#include "support/catch.h"

namespace convoy::fuzz {
namespace {

std::string refusal(const std::string& target, const std::string& input) {
  return target_named(target).refusal_of(input);
}

std::string tensor_entry(const std::string& dtype, const std::string& shape, int64_t end) {
  return fmt::format("{{\"dtype\":\"{}\",\"shape\":[{}],\"data_offsets\":[0,{}]}}", dtype, shape,
                     end);
}

std::string job_on(const std::string& synthetic) {
  return fmt::format("data.train.synthetic = [{}]\n{}", synthetic, R"(
networks.model.layers = [{ type = "flatten" }, { type = "dense", units = 2 }]
optimizer.type = "adam"
train = { steps = 1, batch = 1 })");
}

TEST_CASE("a scheduler's time does not overflow") {
  constexpr int64_t century = int64_t{100} * 365 * 86400;
  CHECK(parse_clock("5:9223372036854775807") == century);
  CHECK(parse_clock("9223372036854775807-") == century);
  CHECK(parse_clock("2-00:10:01") == 2 * 86400 + 601);
}

TEST_CASE("synthetic data cannot have a billion channels") {
  CHECK(refusal("job", job_on("4, 4, 3")).empty());
  CHECK_THAT(refusal("job", job_on("4, 4, 1000000000")), mentions("from 1 to 1000000"));
}

TEST_CASE("a table without a name, and letters outside ASCII, do not upset the TOML parser") {
  for (const char* text : {"[=]", "[[[a]]]", "a = [}", "a = é", "ж = 1", "a = 1 あ"}) {
    INFO(text);
    CHECK_THAT(refusal("job", text), mentions("not valid TOML"));
  }
  // After a backslash at a line's end, the parser asks of each letter whether it is white space.
  CHECK_THAT(refusal("job", "data.train.synthetic = \"\"\"\\\n  été\"\"\""), mentions("été"));
}

TEST_CASE("a safetensors header must describe its data") {
  const auto refusal_for = [](const std::string& header) {
    return refusal("safetensors", safetensors_file(header, 8));
  };
  CHECK_THAT(refusal_for("[1]"), mentions("not a table of tensors"));
  for (const char* shape : {"-1,-2", "4294967296,4294967296", "1000000000000"}) {
    for (const char* dtype : {"F32", "unknown"}) {
      CHECK_THAT(refusal_for(fmt::format("{{\"a\":{}}}", tensor_entry(dtype, shape, 8))),
                 mentions("does not fit its place"));
    }
  }
  const std::string entry = tensor_entry("F32", "2", 8);
  CHECK_THAT(refusal_for(fmt::format("{{\"a\":{},\"b\":{}}}", entry, entry)), mentions("overlap"));
}

TEST_CASE("labels in a NumPy array have a sensible width") {
  const std::string images = fmt::format("{}{}", npy_file("|u1", "2, 1, 1", "ab"), next_file);
  CHECK_THAT(refusal("npy", images + npy_file("<U0", "2,", "")), mentions("rows are empty"));
  CHECK_THAT(refusal("npy", images + npy_file("|u1", "2, 9999999999", "")),
             mentions("over the limit"));
}

TEST_CASE("a NIfTI header is checked before the library sees it") {
  if (!std::filesystem::exists(plugin_path("nifti"))) return;
  CHECK_THAT(refusal("nifti", nifti_file(2, {1000, 2, 2, 2}, 4)), mentions("it has 1000 axes"));
  CHECK_THAT(refusal("nifti", nifti_file(1, {3, 2, -2, 2}, 4)), mentions("its shape is"));
  CHECK_THAT(refusal("nifti", nifti_file(1, {3, 2, 2, 2}, 3)), mentions("its type is 3"));
}

TEST_CASE("a BMP's header must be long enough for its fields") {
  if (!std::filesystem::exists(plugin_path("bmp"))) return;
  const std::string file = bmp_file(13, 8, 1, "", std::string(8, '\1'));
  CHECK_THAT(refusal("bmp", file), mentions("bad BMP data: its header"));
}

}  // namespace
}  // namespace convoy::fuzz
