// Storing cases, reading boxes of them, and cutting patches.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/data/case_survey.h"
#include "convoy/data/case_writer.h"
#include "convoy/data/describe.h"
#include "convoy/data/fingerprint.h"
#include "convoy/data/patches.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace convoy {
namespace {

/// A pixel tells its case, its place and its channel, and is linear along each axis.
float ramp_at(int64_t index, double z, double y, double x, int64_t channel = 0) {
  return static_cast<float>(static_cast<double>(1'000'000 * index + 500'000 * channel) +
                            10'000 * z + 100 * y + x);
}

/// Class 1 is the whole first line, class 2 is a single voxel, and one line has no class.
uint16_t class_at(int64_t z, int64_t y, int64_t x) {
  if (z == 0 && y < 2) return y == 0 ? 1 : CaseWriter::no_class;
  return z == 0 && y == 17 && x == 18 ? 2 : 0;
}

template <class Visit>
void visit_box(const Box& box, const Visit& visit) {
  for (int64_t i = 0; i < positions_in(box.size); ++i) {
    const int64_t line = i / box.size[2];
    const int64_t slice = line / box.size[1];
    visit(box.corner[0] + slice, box.corner[1] + line % box.size[1],
          box.corner[2] + i % box.size[2]);
  }
}

std::vector<float> ramp_in(int64_t index, const Box& box, int64_t channels) {
  std::vector<float> values;
  visit_box(box, [&](double z, double y, double x) {
    for (int64_t c = 0; c < channels; ++c) values.push_back(ramp_at(index, z, y, x, c));
  });
  return values;
}

std::vector<uint16_t> classes_in(const Box& box) {
  std::vector<uint16_t> mask;
  visit_box(box, [&](int64_t z, int64_t y, int64_t x) { mask.push_back(class_at(z, y, x)); });
  return mask;
}

/// Cases of ramps, in a file of their own.
struct RampFile {
  std::vector<Case> cases;
  CaseFormat format{.axes = 3, .pixel_type = DType::f32};
  DatasetHeader header{.classes = {"rest", "line", "dot"}};
  ScratchFolder folder{};

  Path path() const { return folder / "cases.h5"; }

  Image image(int64_t index) const {
    const auto [depth, height, width] = cases[index].extents;
    Image made({height, width, format.channels, DType::f32, format.axes == 3 ? depth : 0});
    const std::vector<float> values =
        ramp_in(index, {.size = cases[index].extents}, format.channels);
    std::memcpy(made.bytes.data(), values.data(), made.bytes.size());
    return made;
  }

  /// It writes the last case first.
  std::unique_ptr<StoredCases> write_and_open() const {
    CaseWriter writer(path(), header, format, {{"train", cases}});
    for (int64_t index = std::ssize(cases) - 1; index >= 0; --index) {
      writer.write(0, index,
                   *writer.prepare(image(index), classes_in({.size = cases[index].extents})));
    }
    writer.publish();
    return open();
  }

  std::unique_ptr<StoredCases> open(std::optional<int64_t> ignored = {}) const {
    return open_cases(
        {{.file = path(), .content = {.kind = RowContent::Kind::mask, .ignored = ignored}}});
  }
};

void check_box(const RampFile& file, Cases& cases, int64_t index, const Box& box) {
  std::vector<float> pixels(positions_in(box.size) * file.format.channels);
  std::vector<uint16_t> mask(positions_in(box.size));
  cases.read_image(index, box, reinterpret_cast<std::byte*>(pixels.data()));
  cases.read_extra(index, box, reinterpret_cast<std::byte*>(mask.data()));
  for (uint16_t& value : mask) --value;
  CHECK((pixels == ramp_in(index, box, file.format.channels)));
  CHECK((mask == classes_in(box)));
}

TEST_CASE("any box of a case reads back, however the cases are stored") {
  const bool is_flat = GENERATE(false, true);
  const bool are_alike = GENERATE(false, true);
  const bool is_packed = GENERATE(false, true);
  const Extents first = is_flat ? Extents{1, 70, 130} : Extents{18, 20, 35};
  const Extents second = is_flat ? Extents{1, 128, 19} : Extents{3, 32, 19};
  RampFile file{{{"a", first, {0, 2, 0.5}}, {"b", are_alike ? first : second}, {"c", first}},
                {is_flat ? size_t{2} : 3, 2, DType::f32}};
  if (is_packed) {
    file.header.deflated = true;
    file.header.max_shard_bytes = 300 << 10;
    file.header.classes.resize(300, "unused");
  }
  const auto cases = file.write_and_open();
  CHECK(is_stored_as_cases({.file = file.path()}) == !are_alike);
  CHECK((cases->info().files.size() > 1) == is_packed);
  CHECK(read_names({.file = file.path()}) == std::vector<std::string>{"a", "b", "c"});
  std::mt19937 random(1);
  for (int64_t index = 0; index < 3; ++index) {
    const Case& written = file.cases[index];
    CHECK(cases->at(index).name == written.name);
    CHECK(cases->at(index).spacing == written.spacing);
    CHECK(cases->statistics(index)[1].deviation == statistics_of(file.image(index))[1].deviation);
    check_box(file, *cases, index, {.size = written.extents});
    for (int round = 0; round < 6; ++round) {
      Box box;
      for (size_t axis = 0; axis < 3; ++axis) {
        const int64_t extent = written.extents[axis];
        box.corner[axis] = std::uniform_int_distribution<int64_t>(0, extent - 1)(random);
        box.size[axis] =
            std::uniform_int_distribution<int64_t>(1, extent - box.corner[axis])(random);
      }
      check_box(file, *cases, index, box);
    }
  }
  CHECK(cases->content_hash(true) == cases->content_hash(false));
}

TEST_CASE("cases of one size open as rows, and others are refused as rows") {
  const RampFile alike{{{"a", {2, 20, 20}}, {"b", {2, 20, 20}}}};
  alike.write_and_open();
  const DatasetLocation location{.file = alike.path(), .content = {.kind = RowContent::Kind::mask}};
  CHECK(count_classes(*open_dataset(location), 3) == std::vector<double>{2 * 759, 2 * 20, 2});
  CHECK(open_dataset(location)->info().stored_hash);

  const RampFile unlike{{{"a", {2, 20, 20}}, {"b", {3, 20, 20}}}};
  unlike.write_and_open();
  CHECK_THROWS_WITH(open_dataset({.file = unlike.path()}), mentions("holds cases in tiles"));
}

TEST_CASE("a pass over the cases gives the summaries that were stored") {
  const RampFile file{{{"a", {5, 40, 45}}, {"b", {2, 20, 20}}}};
  const auto stored = file.write_and_open();
  write_file(file.path(), read_file(file.path()) + "an edit breaks the seal");
  const auto computed = file.open();
  REQUIRE(stored->info().stored_hash);
  REQUIRE(!computed->info().stored_hash);
  CHECK(computed->content_hash(false) == stored->content_hash(false));
  CHECK(computed->class_positions() == stored->class_positions());
  CHECK(computed->foreground_values() == stored->foreground_values());
  std::map<int, int> drawn;
  for (uint64_t random = 0; random < 64; ++random) {
    const Extents position = computed->foreground_position(1, random).value_or(Extents{1});
    CHECK(stored->foreground_position(1, random) == position);
    ++drawn[class_at(position[0], position[1], position[2])];
  }
  CHECK(drawn == std::map<int, int>{{1, 32}, {2, 32}});
}

TEST_CASE("a class that the job ignores is neither counted nor drawn") {
  const RampFile file{{{"a", {5, 40, 45}}, {"b", {2, 20, 20}}}};
  file.write_and_open();
  const auto cases = file.open(1);
  CHECK(cases->class_positions()[1] == 0);
  CHECK(cases->foreground_position(0, 0) == Extents{0, 17, 18});
}

TEST_CASE("a survey has the range of all values, and the percentiles of the foreground") {
  const RampFile file{{{"a", {5, 40, 45}}}};
  const CaseSurvey survey = survey_cases(*file.write_and_open());
  CHECK(survey.class_positions == std::vector<double>{5 * 40 * 45 - 91, 45, 1});
  CHECK(survey.channels[0].highest == ramp_at(0, 4, 39, 44));
  CHECK(survey.channels[0].foreground_low < 1);
  CHECK(survey.channels[0].foreground_high > 44);
  CHECK(survey.channels[0].foreground_high <= ramp_at(0, 0, 17, 18));
}

TEST_CASE("a patch is resampled by voxel centres, and padded outside its case") {
  const RampFile file{{{"a", {6, 20, 30}, {2, 1, 0.4}}}};
  const auto cases = file.write_and_open();
  const PatchCutter cutter(*cases, {.size = {8, 24, 8}, .spacing = {1}});
  const Extents grid{12, 20, 12};
  REQUIRE(cutter.grid_of(0) == grid);
  DatasetInfo info;
  cutter.describe(info);
  RowBuffer patch(info.fields(), 1);
  const Extents corner = GENERATE(Extents{-2, -1, 2}, Extents{7, 0, 6}, Extents{0, 0, 12});
  cutter.cut(0, corner, patch, 0);

  std::vector<float> pixels;
  std::vector<uint16_t> mask;
  visit_box({corner, cutter.size()}, [&](int64_t z, int64_t y, int64_t x) {
    const bool is_inside = std::min({z, y, x}) >= 0 && z < grid[0] && y < grid[1] && x < grid[2];
    const double slice = (static_cast<double>(z) + 0.5) / 2;
    const double column = (static_cast<double>(x) + 0.5) * 2.5;
    pixels.push_back(is_inside ? ramp_at(0, std::clamp(slice - 0.5, 0.0, 5.0),
                                         static_cast<double>(y), column - 0.5)
                               : 0);
    mask.push_back(is_inside ? class_at(z / 2, y, static_cast<int64_t>(column)) + 1 : 0);
  });
  CHECK(std::equal(pixels.begin(), pixels.end(), patch.find<float>(field::image)));
  CHECK(std::equal(mask.begin(), mask.end(), patch.find<uint16_t>(field::mask)));
}

TEST_CASE("each channel of a patch follows its own intensity rule") {
  const RampFile file{{{"a", {1, 20, 20}}}, {2, 3, DType::f32}};
  const auto cases = file.write_and_open();
  const IntensityRule::Window window{500'100, 500'300};
  const PatchCutter cutter(
      *cases, {.size = {20}, .intensities = {{.z_score = true}, {.window = window}, {}}});
  DatasetInfo info;
  cutter.describe(info);
  RowBuffer patch(info.fields(), 1);
  cutter.cut(0, {}, patch, 0);
  const auto* pixels = patch.find<float>(field::image);
  double squares = 0;
  for (int64_t i = 0; i < 400; ++i) squares += pixels[3 * i] * pixels[3 * i];
  CHECK(squares == Approx(400));
  CHECK(pixels[0] == Approx(-pixels[1197]));
  CHECK(std::vector{pixels[1], pixels[121], pixels[1198]} == std::vector<float>{0, 0.5, 1});
  CHECK(pixels[5] == ramp_at(0, 0, 0, 1, 2));

  CHECK_THROWS_WITH(PatchCutter(*cases, {.size = {4, 4, 4}}), mentions("cases have 2 axes"));
  CHECK_THROWS_WITH(PatchCutter(*cases, {.size = {4}, .intensities = {{}, {}}}),
                    mentions("lists 2 channels"));
  CHECK_THROWS_WITH(PatchCutter(*cases, {.size = {4}, .spacing = {1}}),
                    mentions("spacing of a is not known"));
}

TEST_CASE("training patches visit every case in turn, and their share lies on foreground") {
  const RampFile file{{{"a", {30, 40, 45}}, {"b", {20, 20, 20}}, {"c", {25, 30, 20}}}};
  const PatchSpec spec{.size = {2}, .foreground = 0.25};
  const auto dataset = training_patches(file.write_and_open(), spec, 7, true);
  constexpr int64_t count = 120;
  RowBuffer rows(dataset->info().fields(), count);
  dataset->read({0, count}, rows, 0);
  std::map<std::vector<int64_t>, int> orders;
  int64_t on_foreground = 0;
  for (int64_t row = 0; row < count; row += 3) {
    std::vector<int64_t> order;
    for (int64_t i = row; i < row + 3; ++i) {
      order.push_back(static_cast<int64_t>(*rows.find<float>(field::image, i)) / 1'000'000);
      const bool has_foreground =
          std::ranges::max(std::span(rows.find<uint16_t>(field::mask, i), 8)) > 1;
      CHECK((has_foreground || i % 4 != 3));
      on_foreground += has_foreground ? 1 : 0;
    }
    CHECK(std::ranges::is_permutation(order, std::vector{0, 1, 2}));
    ++orders[order];
  }
  CHECK(orders.size() == 6);
  CHECK(on_foreground < count / 4 + 5);

  const auto other_seed = training_patches(file.open(), spec, 8, true);
  CHECK(fingerprint(*other_seed) == fingerprint(*dataset));
  RowBuffer again(dataset->info().fields(), 2);
  dataset->read({77, 78}, again, 0);
  other_seed->read({77, 78}, again, 1);
  CHECK(*again.find<float>(field::image, 0) == *rows.find<float>(field::image, 77));
  CHECK(*again.find<float>(field::image, 1) != *rows.find<float>(field::image, 77));
}

}  // namespace
}  // namespace convoy
