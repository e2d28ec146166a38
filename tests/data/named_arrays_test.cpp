#include "convoy/data/array_writer.h"
#include "convoy/data/dataset.h"
#include "convoy/data/fingerprint.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace convoy {
namespace {

constexpr int64_t array_rows = 5000;

template <class Value>
std::string stored_bytes(std::initializer_list<Value> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(Value)};
}

Path write_named_arrays(const Path& path, bool deflated, int64_t max_shard_bytes) {
  ArrayWriter writer(path,
                     {.splits = {{.name = "train", .rows = array_rows}},
                      .deflated = deflated,
                      .max_shard_bytes = max_shard_bytes},
                     {{{"flag", {}, DType::u8}, {"label", {}, DType::i32}, {"x", {2}}}});
  for (int32_t row = 0; row < array_rows; ++row) {
    const auto real = static_cast<float>(row);
    writer.append(0, std::vector{stored_bytes({static_cast<uint8_t>(row % 2)}),
                                 stored_bytes({-row}), stored_bytes({real, real / 2})});
  }
  writer.publish();
  return path;
}

TEST_CASE("named arrays are read by name, from one file or from compressed shards") {
  const ScratchFolder scratch;
  const bool is_sharded = GENERATE(false, true);
  const Path path = write_named_arrays(scratch / "a.h5", is_sharded, is_sharded ? 80 << 10 : 0);
  const auto dataset = open_dataset({.file = path, .content = {.arrays = {"x", "label", "x"}}});
  const DatasetInfo& info = dataset->info();
  CHECK((info.files.size() > 1) == is_sharded);
  CHECK(describe_fields(info.arrays) == "label (one int32), x (2 float32)");
  CHECK(info.row_bytes() == 12);

  RowBuffer rows(info.fields(), array_rows);
  dataset->read({0, array_rows}, rows, 0);
  RowsHash hash;
  for (int64_t row = 0; row < array_rows; ++row) {
    REQUIRE(*rows.find<int32_t>(field::of_array("label"), row) == -row);
    REQUIRE(rows.find<float>(field::of_array("x"), row)[1] == static_cast<float>(row) / 2);
    REQUIRE(*rows.find<int32_t>(field::label, row) == 0);  // Only padding has another.
    for (const Field& array : info.arrays) {
      hash.add(row, std::span(rows.find(array.name, row), array.bytes()));
    }
  }
  // A large dataset's fingerprint takes either of these for the other.
  CHECK(info.stored_hash.value().hex() == hash.hex());
}

TEST_CASE("the fingerprint of named arrays covers just those that are read") {
  const ScratchFolder scratch;
  const Path whole = write_named_arrays(scratch / "whole.h5", false, 0);
  const Path sharded = write_named_arrays(scratch / "sharded.h5", false, 60 << 10);
  const auto of = [](const Path& file, const std::vector<std::string>& names) {
    return fingerprint(*open_dataset({.file = file, .content = {.arrays = names}}));
  };
  CHECK(of(whole, {"x", "flag"}) == of(sharded, {"flag", "x"}));
  CHECK(of(whole, {"x", "flag"}) != of(whole, {"x"}));
  CHECK_THROWS_WITH(of(whole, {"y"}), mentions("only the arrays flag (5000), label (5000), x"));
}

}  // namespace
}  // namespace convoy
