// Rows of one size as cases, of which only the wanted boxes are read.
#include <algorithm>

#include "case_shard.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/box_copy.h"
#include "convoy/io/read_pool.h"
#include "split.h"

namespace convoy {
namespace {

/// An array of rows with positions, in any order of axes.
class BoxedArray {
 public:
  BoxedArray(const h5::Array& array, const AxisOrder& axes)
      : array_(array),
        stored_axes_(axes.stored_axes()),
        channels_(axes.image_shape().back()),
        is_plain_(axes.is_plain()) {}

  /// Fills `out` with [box.size..., channels], as `type` or without one as double.
  void read(int64_t row, const Box& box, std::optional<DType> type, std::byte* out) const {
    const h5::Region region = region_of(row, box);
    if (is_plain_) return array_.read(region, type, out);
    const int64_t value_bytes = type ? size_of(*type) : int64_t{sizeof(double)};
    const ReadScratch stored(region.values() * value_bytes);
    array_.read(region, type, stored.data());
    const DecodingTurn turn;
    copy_box(way_to_channels_last(region, value_bytes), value_bytes, stored.data(), out);
  }

  ReadCost cost_of(const Extents& size, int64_t value_bytes) const {
    const h5::Region region = region_of(0, {.size = size});
    ReadCost cost = array_.cost_of(region);
    if (!is_plain_) cost.scratch_bytes += region.values() * value_bytes;
    return cost;
  }

  Extents grain() const {
    Extents grain{1, 1, 1};
    for (size_t axis = 0; axis < 3 && array_.storage().is_filtered; ++axis) {
      if (has_axis(1 + axis)) grain[axis] = array_.storage().chunk[stored_axes_[1 + axis]];
    }
    return grain;
  }

 private:
  bool has_axis(size_t letter) const { return stored_axes_[letter] != std::string::npos; }

  h5::Region region_of(int64_t row, const Box& box) const {
    const std::array<Range, 5> ranges{Range{row, row + 1}, box.along(0), box.along(1), box.along(2),
                                      Range{0, channels_}};
    h5::Region region;
    for (size_t letter = 0; letter < ranges.size(); ++letter) {
      if (!has_axis(letter)) continue;
      region.corner[stored_axes_[letter]] = ranges[letter].begin;
      region.size[stored_axes_[letter]] = ranges[letter].size();
    }
    return region;
  }

  std::array<BoxAxis, 5> way_to_channels_last(const h5::Region& region, int64_t value_bytes) const {
    std::array<BoxAxis, 5> axes;
    int64_t to_step = value_bytes;
    for (size_t letter = axes.size(); letter-- > 0;) {
      if (!has_axis(letter)) continue;
      const size_t stored = stored_axes_[letter];
      const int64_t from_step = std::reduce(region.size.begin() + stored + 1, region.size.end(),
                                            value_bytes, std::multiplies());
      axes[letter] = {region.size[stored], from_step, to_step};
      to_step *= region.size[stored];
    }
    return axes;
  }

  const h5::Array& array_;
  std::array<size_t, 5> stored_axes_;
  int64_t channels_;
  bool is_plain_;
};

/// Throws unless the extras have a value, or several, at each position of the images.
AxisOrder axes_of_maps(const h5::Array& extras, const AxisOrder& images) {
  const std::optional<AxisOrder> maps = images.order_of_maps(extras.shape());
  const Shape positions(images.image_shape().begin(), images.image_shape().end() - 1);
  if (maps && std::equal(positions.begin(), positions.end(), maps->image_shape().begin())) {
    return *maps;
  }
  const Shape& stored = extras.shape();
  // A field along a signal may be stored without its one channel.
  if (positions.size() == 1 && stored.size() == 2 && stored[1] == positions[0]) {
    return {stored, "nw"};
  }
  extras.place().fail(
      "its shape is {}, but patches need a mask or targets at each of an image's {} positions; "
      "store them so, or remove data.patch",
      format_shape(extras.shape()), format_shape(positions));
}

class RowShard final : public CaseShard {
 public:
  RowShard(const DatasetLocation& location, int64_t shards)
      : split_(location, shards), images_(split_.images(), split_.axes()) {
    const DatasetInfo& rows = split_.info();
    if (rows.rows > input_limit::array_rows) {
      split_.images().place().fail("it is over the limit of {} cases", input_limit::array_rows);
    }
    info = {.name = rows.name,
            .classes = rows.classes,
            .files = rows.files,
            .chunk_bytes = rows.chunk_bytes};
    split_.drop_class_names();
    format = {rows.image_shape.size() - 1, rows.image_shape.back(), rows.pixel_type};
    cases.assign(rows.rows, {.extents = extents_in(rows.image_shape, format.axes)});
    arrays_ = {&split_.images()};
    if (split_.extras() == nullptr) return;
    h5::Array& extras = *arrays_.emplace_back(&split_.extras()->array());
    const AxisOrder axes = axes_of_maps(extras, split_.axes());
    format.extra = {rows.extra.name, {axes.image_shape().back()}, rows.extra.dtype};
    extras_ = std::make_unique<BoxedArray>(extras, axes);
  }

  void read_image(int64_t index, const Box& box, std::byte* out) override {
    const int64_t row = split_.stored_row(index);
    images_.read(row, box, format.pixel_type, out);
    split_.decode_pixels(row, std::span(out, positions_in(box.size) * format.pixel_bytes()));
  }

  void read_extra(int64_t index, const Box& box, int64_t limit, std::byte* out) override {
    const int64_t row = split_.stored_row(index);
    const int64_t count = positions_in(box.size) * format.extra.shape[0];
    const ReadScratch stored(count * double_bytes);
    extras_->read(row, box, std::nullopt, stored.data());
    const DecodingTurn turn;
    split_.extras()->decode(row, std::span(stored.data<double>(), count), limit, out);
  }

  ReadCost cost_of(const Extents& size) const override {
    const ReadCost image = images_.cost_of(size, size_of(format.pixel_type));
    if (!extras_) return image;
    ReadCost extra = extras_->cost_of(size, double_bytes);
    extra.scratch_bytes += positions_in(size) * format.extra.shape[0] * double_bytes;
    return image.then(extra);
  }

  Extents grain() const override { return images_.grain(); }
  void require_written() const override { split_.require_written(); }

 private:
  static constexpr int64_t double_bytes = sizeof(double);

  void close_file() override { split_.close_file(); }

  Split split_;
  BoxedArray images_;
  std::unique_ptr<BoxedArray> extras_;
};

}  // namespace

std::unique_ptr<CaseShard> open_row_shard(const DatasetLocation& location, int64_t shards) {
  DatasetLocation unlabelled = location;
  if (location.content.kind == RowContent::Kind::label) {
    unlabelled.content = {.kind = RowContent::Kind::nothing};
  }
  return std::make_unique<RowShard>(unlabelled, shards);
}

}  // namespace convoy
