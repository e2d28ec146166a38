#include "convoy/io/image/grid.h"

#include <cmath>

#include "convoy/io/image/pictures.h"
#include "convoy/io/output_names.h"
#include "support/catch.h"

namespace convoy {
namespace {

using Levels = std::vector<float>;

TEST_CASE("a grid has its tiles on white, with two pixels around each") {
  const Image tile = image_of({1, 2, 3, {1, 2, 3, 4, 5, 6}});
  PictureGrid grid(tile.format, 2, 3);
  grid.put(tile, 1, 2);
  const Image& image = grid.image();
  REQUIRE(image.format == ImageFormat{8, 14, 3});
  CHECK(PictureGrid::format_for(tile.format, 2, 3) == image.format);
  CHECK(std::vector(image.at(5, 10), image.at(5, 12)) == tile.bytes);
  CHECK(std::ranges::count(image.bytes, 255) == image.format.values() - 6);
}

TEST_CASE("a sample shows the first channels of its middle slice") {
  const auto index = [](int64_t i) { return static_cast<float>(i); };
  CHECK(middle_slice({1, 2, 4}, 3, index).values == Levels{0, 1, 2, 4, 5, 6});
  const Picture slice = middle_slice({5, 1, 2, 2}, 1, index);
  CHECK(Shape{slice.height, slice.width, slice.channels} == Shape{1, 2, 1});
  CHECK(slice.values == Levels{8, 10});
}

TEST_CASE("levels are clipped to a fixed range, or stretched over all pictures alike") {
  std::vector<Picture> fixed{{1, 4, 1, {-1, 0.5, 2, NAN}}};
  scale_to_levels(fixed, false);
  CHECK(fixed[0].values == Levels{0, 127.5, 255, 0});

  std::vector<Picture> stretched{{1, 2, 1, {-4, 0}}, {1, 2, 1, {0, 4}}};
  scale_to_levels(stretched, true);
  CHECK(stretched[0].values == Levels{0, 127.5});
  CHECK(stretched[1].values == Levels{127.5, 255});

  std::vector<Picture> blank{{1, 2, 1, {7, 7}}};
  scale_to_levels(blank, true);
  CHECK(blank[0].values == Levels{0, 0});
}

TEST_CASE("numbered pictures have names of one length") {
  CHECK(numbered_png("out", 7, 10) == "out/7.png");
  CHECK(numbered_png("out", 7, 101) == "out/007.png");
}

}  // namespace
}  // namespace convoy
