// Where windows lie, who owns them, and how their outputs become answers.
#include <cmath>
#include <numeric>
#include <utility>

#include "convoy/base/hash.h"
#include "support/catch.h"
#include "window_pass.h"

namespace convoy {
namespace {

/// Volumes that have only their extents.
class EmptyVolumes final : public Cases {
 public:
  explicit EmptyVolumes(const std::vector<Extents>& extents)
      : cases_(transformed(extents, [](const Extents& own) { return Case{.extents = own}; })) {}

  const CaseFormat& format() const override { return format_; }
  int64_t count() const override { return std::ssize(cases_); }
  const Case& at(int64_t index) const override { return cases_[index]; }
  std::span<const ChannelStatistics> statistics(int64_t /*index*/) override { return {}; }
  void read_image(int64_t /*index*/, const Box& /*box*/, std::byte* /*out*/) override {}
  void read_extra(int64_t /*index*/, const Box& /*box*/, std::byte* /*out*/) override {}

 private:
  CaseFormat format_{.axes = 3};
  std::vector<Case> cases_;
};

Shape starts_of(int64_t grid, int64_t size, double overlap) {
  const AxisTiling axis = AxisTiling::covering(grid, size, overlap);
  Shape starts;
  for (int64_t i = 0; i < axis.count; ++i) starts.push_back(axis.start(i));
  return starts;
}

void for_each_voxel(const Extents& extents, const auto& visit) {
  for (int64_t i = 0; i < positions_in(extents); ++i) {
    visit(Extents{i / extents[2] / extents[1], i / extents[2] % extents[1], i % extents[2]});
  }
}

/// The answer for a layout's only case, where a window gives value_at(row, voxel of the grid) in
/// each channel.
std::vector<float> stitch_values(const WindowLayout& layout, const Extents& window,
                                 int64_t channels, int threads,
                                 const std::function<float(int64_t, const Extents&)>& value_at) {
  Stitcher stitcher(layout, {channels, false}, threads);
  const StitchedCase* answer = nullptr;
  for (int64_t row = 0; row < layout.rows(); ++row) {
    REQUIRE(answer == nullptr);
    const Extents corner = layout.corner_at(row);
    std::vector<float> output;
    for_each_voxel(window, [&](const Extents& at) {
      output.insert(output.end(), channels,
                    value_at(row, {corner[0] + at[0], corner[1] + at[1], corner[2] + at[2]}));
    });
    answer = stitcher.add(row, output);
  }
  REQUIRE(answer != nullptr);
  return {answer->values.begin(), answer->values.end()};
}

TEST_CASE("windows are evenly spaced from end to end, or a single one is centred") {
  CHECK(starts_of(110, 64, 0.5) == Shape{0, 23, 46});
  CHECK(starts_of(96, 64, 0.5) == Shape{0, 32});
  CHECK(starts_of(64, 64, 0.5) == Shape{0});
  CHECK(starts_of(59, 64, 0.5) == Shape{-2});
  CHECK(starts_of(9, 4, 0) == Shape{0, 3, 5});
  CHECK(starts_of(24, 20, 0.9) == Shape{0, 2, 4});
  CHECK(starts_of(6, 4, 0.9) == Shape{0, 1, 2});
}

TEST_CASE("windows that agree on a ramp give that ramp, at the case's own extents") {
  const Extents window{4, 6, 5};
  const Extents grid{13, 4, 11};
  const Extents own = GENERATE(Extents{13, 4, 11}, Extents{30, 3, 11}, Extents{5, 9, 23});
  EmptyVolumes cases({own});
  const WindowLayout layout(cases, {grid}, window, 0.5, {}, nullptr);
  const std::array slopes{1.0, -3.0, 0.25};
  const std::vector<float> values = stitch_values(layout, window, 1, 1, [&](int64_t, Extents at) {
    return static_cast<float>(std::inner_product(at.begin(), at.end(), slopes.begin(), 0.0));
  });
  REQUIRE(std::ssize(values) == positions_in(own));
  double worst = 0;
  const float* next = values.data();
  for_each_voxel(own, [&](const Extents& at) {
    double wanted = 0;
    for (size_t i = 0; i < 3; ++i) {
      const auto length = static_cast<double>(grid[i]);
      const double centre =
          (static_cast<double>(at[i]) + 0.5) * length / static_cast<double>(own[i]);
      wanted += slopes[i] * std::clamp(centre - 0.5, 0.0, length - 1);
    }
    worst = std::max(worst, std::abs(*next++ - wanted));
  });
  CHECK(worst < 1e-4);
}

TEST_CASE("an answer leaves out the padding around its input") {
  const Extents padded{1, 1, 8};
  EmptyVolumes cases({padded});
  const WindowLayout layout(cases, {padded}, padded, 0.5, {{{1, 1, 2}, {{0, 0, 2}, {1, 1, 4}}}},
                            nullptr);
  const auto column = [](int64_t, const Extents& at) { return static_cast<float>(at[2]); };
  CHECK(stitch_values(layout, padded, 1, 1, column) == std::vector{2.5F, 4.5F});
}

TEST_CASE("threads leave a stitched answer's bits alone") {
  const Extents window{8, 16, 16};
  EmptyVolumes cases({{15, 21, 30}});
  const WindowLayout layout(cases, {{11, 20, 24}}, window, 0.5, {}, nullptr);
  const auto noise = [](int64_t row, const Extents& at) {
    return static_cast<float>(hash64(row, at[0] * 1000 + at[1] * 30 + at[2]) % 1000) / 7;
  };
  constexpr int64_t channels = 100;  // Fewer would be too little work to share.
  const bool are_equal = stitch_values(layout, window, channels, 1, noise) ==
                         stitch_values(layout, window, channels, 3, noise);
  CHECK(are_equal);
}

TEST_CASE("each case has one owner, and ranks without a case help with the largest") {
  const std::vector<Extents> extents{{1, 1, 1}, {1, 1, 30}, {1, 1, 2}, {1, 1, 3}};
  EmptyVolumes cases(extents);
  const WindowLayout layout(cases, extents, {1, 1, 1}, 0, {}, nullptr);
  const CaseOwners four(layout, 4);
  CHECK(transformed(std::array{0, 1, 2, 3}, [&](int rank) { return four.cases_of(rank).size(); }) ==
        Shape{1, 1, 0, 2});
  CHECK(four.rows_of(3) == Range{31, 36});
  CHECK(four.owner_served_by(2) == 1);
  CHECK(CaseOwners(layout, 1).owner_served_by(2) == 0);

  const CaseOwners many(layout, 50);
  int64_t next = 0;
  for (int rank = 0; rank < 50; ++rank) {
    CHECK(many.cases_of(rank).begin == std::exchange(next, many.cases_of(rank).end));
    CHECK_FALSE(many.cases_of(many.owner_served_by(rank)).empty());
  }
  CHECK(next == 4);
}

}  // namespace
}  // namespace convoy
