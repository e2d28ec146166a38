// Rows of images and labels, from an HDF5 file or made up.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/data/rows_hash.h"

namespace convoy {

constexpr int64_t most_mask_classes = UINT16_MAX - 1;

/// What a task reads beside each image. Anything but a label is an *extra*, which follows the image
/// in its row, unaligned.
struct RowContent {
  enum class Kind {
    label,
    nothing,
    targets,  ///< float32, in their stored shape.
    mask,     ///< uint16 [positions..., 1]: each position's class + 1, or 0 for none.
    captions  ///< int32 [words]: the hashes of the first words, and then -1.
  };

  Kind kind = Kind::label;
  bool unit_targets = false;       ///< Refuses those outside 0..1.
  bool unit_pixels = false;        ///< Likewise, for floating-point pixels.
  std::optional<int64_t> ignored;  ///< The value in a mask that stands for no class.
  int64_t words = 0;
  int64_t buckets = 0;  ///< The hashes are below this.
};

struct DatasetInfo {
  std::string name;  ///< For messages: "fashion.h5:train".
  int64_t rows = 0;
  Shape image_shape;             ///< One row, channels last: H,W,C or D,H,W,C.
  DType pixel_type = DType::u8;  ///< u8, u16 or f32.
  bool has_labels = false;
  std::vector<std::string> classes;  ///< Empty where the file names none.
  std::vector<Path> files;           ///< Those that hold its rows.
  int64_t chunk_rows = 1;            ///< How many rows the storage makes it fetch together.
  int64_t chunk_bytes = 0;           ///< Of one chunk as it is stored; 0 without chunks.
  int64_t reading_bytes = 0;         ///< The most that its caches and buffers hold.
  int64_t decoding_bytes = 0;  ///< Held during a read as well. Datasets are read one at a time.

  Shape extra_shape;  ///< Empty without an extra.
  DType extra_type = DType::f32;
  int64_t vocabulary = 0;  ///< Of text, whose "image" is a window of tokens. 0 where unknown.
  std::string vocabulary_hash;

  /// Of the images, where `convert` stored it and no HDF5 program has written to the files since.
  std::optional<RowsHash> stored_hash;
  bool refers_elsewhere = false;  ///< A link or a virtual array may lead outside `files`.

  int64_t extra_bytes() const {
    return extra_shape.empty() ? 0 : byte_count(extra_shape, extra_type);
  }
  int64_t row_bytes() const { return checked_add(image_bytes(), extra_bytes()); }
  int64_t image_bytes() const { return byte_count(image_shape, pixel_type); }
  int64_t bytes() const { return checked_mul(rows, row_bytes()); }
};

class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual const DatasetInfo& info() const = 0;

  /// Reads `rows` into `images` (rows.size() x row_bytes()) and `labels` (one each; 0 where the
  /// dataset has none). Any thread may call it. Throws InputError on a damaged file, a non-finite
  /// pixel, or a label outside the limit.
  virtual void read(Range rows, std::byte* images, int32_t* labels) = 0;

  /// Like read(), but with a place for each image, which saves the caller a copy. Returns false,
  /// and reads nothing, unless the rows are stored just as they are wanted.
  virtual bool read_scattered(Range /*rows*/, std::span<std::byte* const> /*images*/,
                              int32_t* /*labels*/) {
    return false;
  }

  /// Like read(), but with only each row's extra.
  virtual void read_answers(Range rows, std::byte* extras, int32_t* labels);

  /// Throws InputError, with the first missing row, if a part of an array was never written. The
  /// first read checks this too, so only what reads no images takes such a file.
  virtual void require_written() {}

  /// From now on read() refuses labels, masks' classes and tokens outside [0, count).
  virtual void limit_labels(int64_t count) = 0;

  /// From now on what was read is dropped from the page cache, which schedulers count as the job's.
  virtual void bypass_page_cache() {}
};

/// Where a dataset lies. docs/format-reference.md says how the empty fields are found.
struct DatasetLocation {
  Path file;          ///< Also a glob, or a text file that lists files.
  std::string split;  ///< Empty: the file's only split, else "train". "not-fold2": the other folds.
  std::string inputs;       ///< An HDF5 path that replaces <split>/images, for foreign files.
  std::string labels;       ///< Likewise for <split>/labels.
  std::string layout;       ///< The stored axes as letters of "ndhwc", such as "nchw".
  int64_t first_label = 0;  ///< The stored label of the first class.
  RowContent content;       ///< `labels` names the array of any kind of it.
};

/// Opens read-only and without file locks, and reads no pixels. Throws InputError.
std::unique_ptr<Dataset> open_dataset(const DatasetLocation& location);

/// The rows of all `parts`, one after the other. With a folder of `copies`, which copy_files() has
/// filled, they are read from there.
std::unique_ptr<Dataset> open_datasets(const std::vector<DatasetLocation>& parts,
                                       const Path& copies = {});

/// Random uint8 pixels, labels and extras that depend only on the row number. Nothing is stored.
/// A shape of one axis gives tokens, and there are as many targets as `classes`.
std::unique_ptr<Dataset> synthetic_dataset(const Shape& image_shape, int64_t rows, int64_t classes,
                                           const RowContent& content = {});

/// For each class, the rows with that label, the positions in masks, or the sum of its targets.
std::vector<double> count_classes(Dataset& dataset, int64_t classes);

}  // namespace convoy
