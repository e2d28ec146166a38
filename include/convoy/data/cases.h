// Cases: images or volumes that each have their own size, and of which parts can be read.
#pragma once

#include "convoy/data/dataset.h"
#include "convoy/io/image/resize.h"

namespace convoy {

/// A part of a case. On a flat image, the depth axis has the corner 0 and the size 1.
struct Box {
  Extents corner{};
  Extents size{};

  Range along(size_t axis) const { return {corner[axis], corner[axis] + size[axis]}; }
};

inline int64_t positions_in(const Extents& size) {
  return size[0] * size[1] * size[2];
}

/// The last `axes` of the extents, so without the depth of a flat image.
Shape shape_of(const Extents& extents, size_t axes);
/// The extents in a shape that starts with `axes` of them.
Extents extents_in(const Shape& shape, size_t axes);

/// Of the stored numbers in one channel, so integer pixels are not scaled to 0..1.
struct ChannelStatistics {
  double mean = 0;
  double deviation = 0;
  double lowest = 0;
  double highest = 0;
};

struct Case {
  std::string name;  ///< Its source file, or else "row 7".
  Extents extents{};
  std::array<double, 3> spacing{};  ///< As Image has it, so 0 where it is unknown.
};

/// What all cases of a dataset have in common.
struct CaseFormat {
  size_t axes = 2;  ///< 2 for images, and 3 for volumes.
  int64_t channels = 1;
  DType pixel_type = DType::u8;
  /// One position's mask or targets, as base/field.h describes them: its shape is [channels]. The
  /// name is empty if there are none.
  Field extra;

  int64_t pixel_bytes() const { return channels * size_of(pixel_type); }
  int64_t extra_bytes() const { return extra.name.empty() ? 0 : extra.bytes(); }

  /// A box of that size as a row of a Dataset has it. The field is empty if there is no extra.
  Shape image_shape(const Extents& size) const;
  Field extra_field(const Extents& size) const;
};

/// Any thread may read. Failures throw InputError.
class Cases {
 public:
  virtual ~Cases() = default;

  virtual const CaseFormat& format() const = 0;
  virtual int64_t count() const = 0;
  virtual const Case& at(int64_t index) const = 0;

  /// One for each channel, exactly as statistics_of() gives them for the whole image. The first
  /// call may read all cases, so it must not come within a DecodingTurn.
  virtual std::span<const ChannelStatistics> statistics(int64_t index) = 0;

  /// These fill `out` with [box.size..., channels]. The box must lie inside the case.
  virtual void read_image(int64_t index, const Box& box, std::byte* out) = 0;
  virtual void read_extra(int64_t index, const Box& box, std::byte* out) = 0;

  /// The most that reading the image and the extra of a box of that size takes, in any case.
  virtual ReadCost cost_of(const Extents& /*size*/) const { return {}; }

  /// The extents of the blocks in which the cases are stored, and which are fetched whole.
  virtual Extents grain() const { return {1, 1, 1}; }
};

/// A case's image decides these alone, so a file and its converted form are normalised alike.
std::vector<ChannelStatistics> statistics_of(const Image& image);

/// The cases in dataset files. Rows of one size, as any dataset with masks has, are cases too.
class StoredCases : public Cases {
 public:
  /// The name, classes, files and memory of the dataset. Its rows are the cases, and its shapes
  /// are those of the largest one.
  virtual const DatasetInfo& info() const = 0;

  /// As Dataset has them.
  virtual Concurrency concurrency() const = 0;
  virtual void require_written() = 0;
  virtual void limit_labels(int64_t count) = 0;
  virtual void bypass_page_cache() = 0;
  virtual void use_page_cache() = 0;

  /// statistics() and all below come from the cases' summaries. `convert` stores those. For other
  /// files the first of these calls makes them, in one pass over the cases.
  virtual void summarise() = 0;

  /// A position of one of the case's classes above 0, which are equally likely, as `random` bits
  /// choose it. There is none if the case has no such class. It does not allocate.
  virtual std::optional<Extents> foreground_position(int64_t index, uint64_t random) = 0;

  /// How many positions each class has in all masks. It is empty without masks.
  virtual std::vector<double> class_positions() = 0;

  /// [positions, channels]: the images' values at some positions of a class above 0, or without
  /// masks at any positions.
  virtual std::vector<float> foreground_values() = 0;

  /// A hash of all cases' sizes, spacings, images and extras. If it `distrusts` stored summaries,
  /// it reads the cases.
  virtual std::string content_hash(bool distrusts) = 0;
};

/// The cases of all `parts`, with the extra that their `content` asks for. `copies` is as for
/// open_datasets(). It reads no pixels, and throws InputError.
std::unique_ptr<StoredCases> open_cases(const std::vector<DatasetLocation>& parts,
                                        const Path& copies = {});

/// Cases of random uint8 pixels, with masks or a target for each of `classes` at every position.
/// Nothing is stored, and their summaries are those of ideal noise.
std::unique_ptr<StoredCases> synthetic_cases(const Shape& image_shape, int64_t count,
                                             int64_t classes, const RowContent& content);

/// Whether the split's cases differ in size, or are stored in tiles. Only open_cases() reads such
/// a split.
bool is_stored_as_cases(const DatasetLocation& location);

}  // namespace convoy
