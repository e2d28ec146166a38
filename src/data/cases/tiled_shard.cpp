// Cases that are stored in tiles.
#include <algorithm>
#include <cmath>

#include "case_shard.h"
#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/hdf5/chunks.h"
#include "convoy/io/read_pool.h"
#include "foreign/locate.h"
#include "mask_decoder.h"
#include "tiles.h"

namespace convoy {
namespace {

DType type_of_tiles(const h5::Array& array, std::initializer_list<DType> types) {
  for (const DType type : types) {
    if (array.holds(type)) return type;
  }
  const auto names = transformed(types, [](DType type) { return std::string(name_of(type)); });
  array.place().fail("its type must be one of {}", join(names));
}

/// An array with a row for each position of some cases' tiles.
class TileArray {
 public:
  /// Its values must have one of those `types`.
  TileArray(h5::Array stored, std::initializer_list<DType> types, int64_t shards)
      : array(std::move(stored)), type(type_of_tiles(array, types)) {
    constexpr int64_t most_block_rows = 1 << 16;
    array.read_directly(shards);
    position_bytes_ = element_count(array.shape()) / array.shape()[0] * size_of(type);
    block_rows_ = rows_fetched_together(array, 0);
    if (block_rows_ > most_block_rows) {
      array.place().fail("its chunks are over the limit of {} positions; convert the data again",
                         most_block_rows);
    }
  }

  /// Fills `out` with a box of the case whose tiles start at the row `first`.
  void read(int64_t first, const Tiling& tiling, const Box& box, std::byte* out) const {
    const Box all = tiling.tiles_around(box);
    // A line of tiles lies together, and so does a layer of lines that cross the whole case.
    const int64_t lines = all.size[2] == tiling.extents[2] ? all.size[1] : tiling.side;
    for (int64_t z = 0; z < all.size[0]; z += tiling.side) {
      for (int64_t y = 0; y < all.size[1]; y += lines) {
        const Box run{{all.corner[0] + z, all.corner[1] + y, all.corner[2]},
                      {std::min(tiling.side, all.size[0] - z), std::min(lines, all.size[1] - y),
                       all.size[2]}};
        read_run(first + tiling.offset_of(run.corner), tiling, run, box, out);
      }
    }
  }

  /// For a box of that size in any case that fits `largest`.
  ReadCost cost_of(const Tiling& largest, const Extents& size) const {
    Extents usual{};
    Extents most{};
    for (size_t axis = 0; axis < 3; ++axis) {
      usual[axis] = std::min(size[axis] + largest.side - 1, largest.extents[axis]);
      most[axis] = std::min(round_up(usual[axis], largest.side), largest.extents[axis]);
    }
    const int64_t layer = std::min(largest.side, most[0]) * most[1] * most[2];
    const int64_t lines = usual[2] == largest.extents[2] ? 1 : ceil_div(usual[1], largest.side);
    const int64_t reads = ceil_div(usual[0], largest.side) * lines;
    return {(layer + 2 * block_rows_) * position_bytes_ + scratch_bytes(array, type),
            (positions_in(usual) + reads * (block_rows_ - 1)) * position_bytes_, reads};
  }

  h5::Array array;
  DType type;

 private:
  /// Reads tiles that lie together from the row `begin` on, and copies their part of `box`.
  void read_run(int64_t begin, const Tiling& tiling, const Box& run, const Box& box,
                std::byte* out) const {
    const int64_t end = round_up(begin + positions_in(run.size), block_rows_);
    const Range rows{begin - begin % block_rows_, std::min(end, array.shape()[0])};
    const ReadScratch stored(rows.size() * position_bytes_);
    array.read(rows, type, stored.data());
    const DecodingTurn turn;
    const std::byte* next = stored.data() + (begin - rows.begin) * position_bytes_;
    tiling.visit(run, [&](const Box& tile) {
      copy_shared(tile, next, box, out, position_bytes_);
      next += positions_in(tile.size) * position_bytes_;
    });
  }

  int64_t position_bytes_ = 0;
  int64_t block_rows_ = 1;  // Reads start and end at multiples of this, which are whole chunks.
};

h5::Array open_image_tiles(const h5::Group& split) {
  h5::Array array = split.array("image_tiles");
  const Shape& shape = array.shape();
  if (shape.size() == 2 && element_count(shape) > 0 && shape[1] <= input_limit::channels) {
    return array;
  }
  array.place().fail("its shape is {}, but it must be positions x channels", format_shape(shape));
}

h5::Array open_mask_tiles(const h5::Group& split, int64_t positions) {
  if (!split.has_array("mask_tiles")) {
    throw InputError("{} has no masks, which this task needs; convert it with --masks",
                     split.place().name());
  }
  h5::Array array = split.array("mask_tiles");
  if (array.shape() == Shape{positions}) return array;
  array.place().fail("its shape is {}, but the images have {} positions",
                     format_shape(array.shape()), positions);
}

int64_t tile_side_of(const h5::Array& tiles) {
  constexpr int64_t most_side = 1024;
  const Tree side = tiles.attribute("tile");
  if (side.is(Tree::Kind::integer) && side.integer() >= 1 && side.integer() <= most_side) {
    return side.integer();
  }
  tiles.place().fail("its attribute 'tile' must be a whole number from 1 to {}", most_side);
}

/// Keys that choose among a foreign file's arrays, and tasks without masks, find nothing in tiles.
void require_plain_location(const DatasetLocation& location) {
  using Kind = RowContent::Kind;
  if (location.content.kind == Kind::targets || location.content.kind == Kind::captions) {
    throw InputError("{} holds images with masks, but this task needs {}", location.file,
                     location.content.kind == Kind::targets ? "targets" : "captions");
  }
  if (location.labels.empty() && location.layout.empty()) return;
  throw InputError("{} holds cases in tiles, for which '{}' has no meaning; remove it",
                   location.file, location.labels.empty() ? "layout" : "labels");
}

class TiledShard final : public CaseShard {
 public:
  TiledShard(const DatasetLocation& location, int64_t shards)
      : file_(std::make_unique<h5::File>(open_dataset_file(location.file))),
        images_(open_image_tiles(file_->group(location.split)), {DType::u8, DType::u16, DType::f32},
                shards),
        side_(tile_side_of(images_.array)) {
    const h5::Group split = file_->group(location.split);
    info = {.name = fmt::format("{}:{}", location.file.filename(), location.split),
            .classes = class_names(*file_),
            .files = {location.file},
            .chunk_bytes = chunk_bytes(images_.array)};
    format = {.channels = images_.array.shape()[1], .pixel_type = images_.type};
    read_cases(split);
    arrays_ = {&images_.array};
    if (location.content.kind != RowContent::Kind::mask) return;
    masks_ =
        std::make_unique<TileArray>(open_mask_tiles(split, images_.array.shape()[0]),
                                    std::initializer_list<DType>{DType::u8, DType::u16}, shards);
    decoder_ = std::make_unique<MaskDecoder>(masks_->array, location);
    format.extra = {field::mask, {1}, DType::u16};
    arrays_.push_back(&masks_->array);
  }

  void read_image(int64_t index, const Box& box, std::byte* out) override {
    images_.read(offsets_[index], {cases[index].extents, side_}, box, out);
    if (format.pixel_type != DType::f32) return;
    const DecodingTurn turn;
    const std::span values(reinterpret_cast<const float*>(out),
                           positions_in(box.size) * format.channels);
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
    images_.array.place().fail("{} has a pixel that is NaN or infinite; repair or remove that case",
                               cases[index].name);
  }

  void read_extra(int64_t index, const Box& box, int64_t limit, std::byte* out) override {
    const int64_t count = positions_in(box.size);
    const ReadScratch stored(count * size_of(masks_->type));
    masks_->read(offsets_[index], {cases[index].extents, side_}, box, stored.data());
    const DecodingTurn turn;
    auto* classes = reinterpret_cast<uint16_t*>(out);
    if (masks_->type == DType::u8) {
      decoder_->decode(index, std::span(stored.data<const uint8_t>(), count), limit, classes);
    } else {
      decoder_->decode(index, std::span(stored.data<const uint16_t>(), count), limit, classes);
    }
  }

  ReadCost cost_of(const Extents& size) const override {
    const ReadCost image = images_.cost_of({largest, side_}, size);
    if (!masks_) return image;
    ReadCost mask = masks_->cost_of({largest, side_}, size);
    mask.scratch_bytes += positions_in(size) * size_of(masks_->type);
    return image.then(mask);
  }

  Extents grain() const override { return {side_, side_, side_}; }

  void require_written() const override {
    for (const h5::Array* array : arrays_) array->require_written({0, array->shape()[0]});
  }

 private:
  void close_file() override { file_.reset(); }

  void read_cases(const h5::Group& split) {
    const h5::Array extents = split.array("extents");
    const h5::Array offsets = split.array("offsets");
    const Shape& shape = extents.shape();
    if (shape.size() != 2 || (shape[1] != 2 && shape[1] != 3) || shape[0] < 1 ||
        shape[0] > input_limit::array_rows || offsets.shape() != Shape{shape[0]}) {
      split.place().fail("it needs 2 or 3 extents and an offset for each of 1 to {} cases",
                         input_limit::array_rows);
    }
    format.axes = shape[1];
    const std::vector<double> sides = read_all_numbers(extents);
    for (const double offset : read_all_numbers(offsets)) {
      const auto own = std::span(sides).subspan(cases.size() * format.axes, format.axes);
      if (!lies_in_tiles(offset, own)) {
        split.place().fail("the extents and the offset of case {} do not fit its tiles",
                           cases.size());
      }
      cases.push_back({.extents = extents_in(Shape(own.begin(), own.end()), format.axes)});
      offsets_.push_back(static_cast<int64_t>(offset));
    }
    info.reading_bytes = std::ssize(offsets_) * int64_t{sizeof(int64_t)};
  }

  bool lies_in_tiles(double offset, std::span<const double> sides) const {
    const double positions = std::reduce(sides.begin(), sides.end(), 1.0, std::multiplies());
    return std::ranges::all_of(sides, [](double side) { return side >= 1; }) && offset >= 0 &&
           positions * static_cast<double>(format.channels) <= input_limit::sample_values &&
           offset + positions <= static_cast<double>(images_.array.shape()[0]);
  }

  std::unique_ptr<h5::File> file_;
  TileArray images_;
  int64_t side_;
  std::vector<int64_t> offsets_;  // Each case's tiles start at this row of the arrays.
  std::unique_ptr<TileArray> masks_;
  std::unique_ptr<MaskDecoder> decoder_;
};

}  // namespace

std::unique_ptr<CaseShard> open_tiled_shard(const DatasetLocation& location, int64_t shards) {
  require_plain_location(location);
  return std::make_unique<TiledShard>(location, shards);
}

}  // namespace convoy
