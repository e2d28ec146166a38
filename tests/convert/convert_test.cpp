// The library's contract. tests/e2e/test_convert.py checks pixels against Pillow and h5py.
#include "convoy/convert/convert.h"

#include "convoy/base/error.h"
#include "convoy/data/dataset.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace convoy {
namespace {

std::string idx_bytes(const Shape& shape, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const int64_t extent : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(extent >> shift);
  }
  return bytes + values;
}

/// Three images of 1x2 pixels.
struct IdxFolder {
  IdxFolder() {
    write_file(images, idx_bytes({3, 1, 2}, "abcdef"));
    write_file(labels, idx_bytes({3}, {10, 0, 2}));
  }

  ScratchFolder folder;
  Path images = folder / "idx/train-images-idx3-ubyte";
  Path labels = folder / "idx/train-labels-idx1-ubyte";
  ConvertOptions options{.source = folder / "idx", .output = folder / "out/data.h5"};
};

TEST_CASE_METHOD(IdxFolder, "converted IDX files open as a dataset") {
  options.preprocessing.channels = 3;
  CHECK(convert(options).skipped.empty());
  const auto dataset = open_dataset({.file = options.output});
  REQUIRE(dataset->info().image_shape == Shape{1, 2, 3});
  RowBuffer rows(dataset->info().fields(), 3);
  dataset->read({0, 3}, rows, 0);
  const std::string pixels(rows.find<char>(field::image), 18);
  const std::vector read_labels(rows.find<int32_t>(field::label),
                                rows.find<int32_t>(field::label, 3));
  CHECK(pixels == "aaabbbcccdddeeefff");
  CHECK(read_labels == std::vector{10, 0, 2});
  CHECK(dataset->info().classes.at(2) == "02");
  CHECK(dataset->info().classes.at(10) == "10");
}

TEST_CASE_METHOD(IdxFolder, "damaged IDX files are refused, and leave no output") {
  const auto [content, cause] = GENERATE(table<std::string, std::string>({
      {"", "truncated"},
      {"<html>", "not an IDX file"},
      {{0, 0, 13, 3}, "not unsigned bytes"},
      {idx_bytes({3, 2}, "abcdef"), "rank 2, not 3"},
      {idx_bytes({3, 1, 2}, "abcde"), "truncated"},
      {idx_bytes({3, 1, 2}, "abcdefg"), "longer than"},
      {idx_bytes({2, 1, 2}, "abcd"), "has 2 images"},
      {idx_bytes({3, 0, 2}, ""), "empty"},
      {idx_bytes({3, 20000, 20000}, ""), "over the limit"},
      {idx_bytes({0xffffffff, 0xffffffff, 0xffffffff}, ""), "impossible shape"},
  }));
  write_file(images, content);
  make_folder(options.output.parent_path());
  CHECK_THROWS_WITH(convert(options), mentions(images) && mentions(cause));
  CHECK(std::filesystem::is_empty(options.output.parent_path()));
}

TEST_CASE_METHOD(IdxFolder, "IDX files must form one pair per split") {
  write_file(folder / "idx/other-train-images-idx3-ubyte", read_file(images));
  CHECK_THROWS_WITH(convert(options), mentions("needs other-train-labels-idx1-ubyte"));
  write_file(folder / "idx/other-train-labels-idx1-ubyte", read_file(labels));
  CHECK_THROWS_WITH(convert(options), mentions("would both be the split train"));
}

TEST_CASE_METHOD(IdxFolder, "bad options are refused by name") {
  const Path& source = options.source;
  const Path& output = options.output;
  CHECK_THROWS_WITH(convert({.source = source, .output = output, .preprocessing = {.size = {-1}}}),
                    mentions("--size"));
  CHECK_THROWS_WITH(convert({.source = source, .output = output, .preprocessing = {.channels = 2}}),
                    mentions("--channels"));
  CHECK_THROWS_WITH(convert({.source = source, .output = output, .threads = 0}),
                    mentions("--threads"));
  CHECK_THROWS_WITH(convert({source, source}), mentions("is not a file"));
  CHECK_THROWS_WITH(convert({images, output}), mentions("is not a folder"));
  CHECK_THROWS_WITH(convert({folder / "absent", output}), mentions("No such file"));
}

TEST_CASE_METHOD(IdxFolder, "a grid never replaces its dataset") {
  convert(options);
  CHECK_THROWS_AS(write_grid({.file = options.output}, options.output), InputError);
  write_grid({.file = options.output}, folder / "grid.png");
  CHECK(read_file(folder / "grid.png").starts_with("\x89PNG"));
}

}  // namespace
}  // namespace convoy
