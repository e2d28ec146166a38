// A NumPy array of many rows: images, their labels, or whatever else has a row for each. Failures
// throw InputError.
#pragma once

#include "convoy/io/image/npy.h"
#include "labels/array_targets.h"
#include "row_reader.h"

namespace convoy {

struct NpyArray {
  explicit NpyArray(const ArrayFile& its_file);

  size_t rank() const { return header.shape.size(); }
  int64_t rows() const { return header.shape.empty() ? 0 : header.shape[0]; }
  int64_t row_values() const { return element_count(header.shape) / std::max<int64_t>(rows(), 1); }
  bool is_vector() const { return rank() == 1 || (rank() == 2 && header.shape[1] == 1); }
  bool holds_text() const { return header.type.kind == 'U' || header.type.kind == 'S'; }
  std::string split() const;

  /// Whether it has numbers, and each row has positions.
  bool could_be_field() const;

  /// Whether each row has as many values as a square image, in grey or in colour.
  bool holds_flat_images() const;

  ArrayFile file;
  std::string name;
  NpyHeader header;
  std::string asked_as;  ///< The value of --labels that names it.
};

bool is_npy_name(std::string_view path);

/// The order of the axes of an array of images. `layout` is as in npy_axes().
AxisOrder axes_of_images(const NpyArray& array, const std::string& layout);

/// `layout` is as in npy_axes(). Flat rows become squares, unless it is nc or nw.
std::unique_ptr<Reader> open_npy_images(const NpyArray& array, const std::string& layout);

/// `rows` is 1 for an array that is a single sample.
std::unique_ptr<Reader> open_npy_rows(const NpyArray& array, int64_t rows, const AxisOrder& axes);

/// All rows of a vector or a matrix of numbers, whose `width` it sets. None for any other array.
std::vector<double> read_npy_numbers(const NpyArray& array, int64_t& width);

/// The same, with the array's names.
NumberRows read_npy_number_rows(const NpyArray& array);

/// The array may hold numbers, texts or one-hot rows.
std::vector<int32_t> read_npy_labels(const NpyArray& array, Catalogue& catalogue);

/// Reads it into memory, since an archive has only one file open at a time. Masks and maps are
/// turned as the `images` are. Null where its values are neither numbers nor texts.
std::unique_ptr<RowArray> read_npy_rows(const NpyArray& array, const AxisOrder& images);

/// The same for an array of numbers of any size, whose rows are read as they are needed. If it lies
/// in an archive, nothing else may use that FileSet.
std::unique_ptr<RowArray> stream_npy_rows(const NpyArray& array, const AxisOrder& images);

}  // namespace convoy
