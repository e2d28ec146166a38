// Datasets: rows of named fields, which are read from HDF5 files or made up.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/data/row_buffer.h"
#include "convoy/data/row_content.h"
#include "convoy/data/rows_hash.h"
#include "convoy/io/concurrency.h"
#include "convoy/io/read_cost.h"

namespace convoy {

constexpr int64_t most_mask_classes = UINT16_MAX - 1;

struct DatasetInfo {
  std::string name;  ///< For messages: "fashion.h5:train".
  int64_t rows = 0;
  Shape image_shape;             ///< One row, channels last: H,W,C or D,H,W,C. Or empty.
  DType pixel_type = DType::u8;  ///< u8, u16 or f32.
  bool has_labels = false;
  std::vector<std::string> classes;  ///< Empty where the file names none.
  std::vector<Path> files;           ///< The files that hold the rows.
  int64_t chunk_rows = 1;            ///< How many rows the storage makes it fetch together.
  int64_t chunk_bytes = 0;           ///< The size of one stored chunk; 0 without chunks.
  int64_t reading_bytes = 0;         ///< The most that its caches and buffers hold.
  int64_t decoding_bytes = 0;        ///< What HDF5 holds as well during a read, for one at a time.
  int64_t scratch_bytes = 0;         ///< What each read takes of ReadScratch.
  bool is_compressed = false;        ///< Whether the images or the extras pass through a filter.

  Field extra;             ///< The targets, mask or captions. Its shape is empty if there are none.
  int64_t vocabulary = 0;  ///< Its size, or 0. A text's "image" is a window of int32 tokens.
  std::string vocabulary_hash;
  Fields arrays;  ///< The named arrays that are read, sorted. There may then be no images.

  /// The images' hash, if `convert` stored it and no HDF5 program has written to the files since.
  /// Without images, it is the sum of the named arrays' hashes.
  std::optional<RowsHash> stored_hash;
  bool refers_elsewhere = false;  ///< A link or a virtual array may lead outside `files`.

  /// Where the rows are cut from cases: the size of all cases, what it takes to read one row, and
  /// the memory of a pass over the cases. All are 0 in other datasets.
  int64_t case_bytes = 0;
  ReadCost row_cost;
  int64_t summarising_bytes = 0;

  /// A row's fields: the image or the tokens, the extra and the named arrays, as far as it has
  /// them, and then the label.
  Fields fields() const;
  bool has_only_arrays() const { return image_shape.empty() && !arrays.empty(); }

  int64_t extra_bytes() const { return extra.shape.empty() ? 0 : extra.bytes(); }
  /// A row's size without its label. The size of the shuffle window, and so the order, goes by it.
  int64_t row_bytes() const {
    return checked_add(checked_add(image_bytes(), extra_bytes()), bytes_in_row(arrays));
  }
  int64_t image_bytes() const {
    return has_only_arrays() ? 0 : byte_count(image_shape, pixel_type);
  }
  /// The size of what the files hold, once it is decoded.
  int64_t bytes() const { return case_bytes > 0 ? case_bytes : checked_mul(rows, row_bytes()); }
};

/// The most rows that Dataset::read_scattered() may be asked for at once.
constexpr int64_t most_scattered_rows = 1024;

class StoredCases;
class WindowLayout;

class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual const DatasetInfo& info() const = 0;

  virtual Concurrency concurrency() const { return Concurrency::none; }

  /// Reads `rows` into the rows of `out` from `first` on. `out` may have any of info().fields(),
  /// and the others are not read. Any thread may call it. Throws InputError on a damaged file, a
  /// non-finite pixel, or a label outside the limit.
  virtual void read(Range rows, RowBuffer& out, int64_t first) = 0;

  /// Like read(), but `out` has all fields and each row goes to its own place there, which saves
  /// the caller a copy. Returns false, and reads nothing, unless the rows are stored as wanted.
  virtual bool read_scattered(Range /*rows*/, RowBuffer& /*out*/,
                              std::span<const int64_t> /*places*/) {
    return false;
  }

  /// Throws InputError, with the first missing row, if a part of an array was never written. The
  /// first read checks this too, so only what reads no images takes such a file.
  virtual void require_written() {}

  /// From now on read() refuses labels, masks' classes and tokens outside [0, count).
  virtual void limit_labels(int64_t count) = 0;

  /// From now on what was read is dropped from the page cache, which schedulers count as the job's.
  virtual void bypass_page_cache() {}
  /// From now on it stays there again.
  virtual void use_page_cache() {}

  /// Does now any pass over the data that the first read would have to wait for.
  virtual void prepare() {}

  /// The cases from which the rows are cut, or null. They stand for the dataset in its fingerprint
  /// and its counts of classes.
  virtual StoredCases* cases() const { return nullptr; }

  /// Where the rows are the overlapping windows that cover some cases, this says how. Else null.
  virtual const WindowLayout* windows() const { return nullptr; }
};

/// Where a dataset lies. docs/format-reference.md says how the empty fields are found.
struct DatasetLocation {
  Path file;          ///< Also a glob, or a text file that lists files.
  std::string split;  ///< Empty: the file's only split, else "train". "not-fold2": the other folds.
  std::string inputs;       ///< An HDF5 path that replaces <split>/images, for foreign files.
  std::string labels;       ///< An HDF5 path that replaces <split>/labels.
  std::string layout;       ///< The stored axes as letters of "ndhwc", such as "nchw".
  int64_t first_label = 0;  ///< The stored label of the first class.
  RowContent content;       ///< Whatever its kind, `labels` names the array that holds it.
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
