// The arrays beside a source's images and labels, which a conversion copies with their own types.
// Failures throw InputError.
#pragma once

#include <functional>
#include <map>

#include "convoy/data/dataset.h"
#include "convoy/io/axis_order.h"

namespace convoy {

struct ArrayFormat {
  std::string name;  ///< From its split's group, or from the root.
  Shape row_shape;
  std::string type;       ///< As HDF5 serialises it; empty for texts.
  int64_t row_bytes = 0;  ///< The most that a row has.
  Tree attributes = Tree::table();

  bool holds_text() const { return type.empty(); }
};

/// An array with a row for each image.
class RowArray {
 public:
  virtual ~RowArray() = default;

  /// The row's bytes, or its texts with a NUL after each. Ascending rows are quickest.
  virtual std::string read(int64_t row) = 0;

  /// The same for a row of one value, as text. It is empty where that is no number or text.
  virtual std::string read_as_text(int64_t row) = 0;

  ArrayFormat format;
  std::string origin;        ///< For messages: "/train/masks in scans.h5".
  Shape image_extents;       ///< Of the images, where it is a mask or a map of their positions.
  std::string path;          ///< In its source.
  bool holds_reals = false;  ///< Integers that are scaled count as reals.
};

using RowArrays = std::vector<std::unique_ptr<RowArray>>;

/// An array without a row for each image. All of it is the format's one row.
struct WholeArray {
  ArrayFormat format;
  std::string values;
};

struct CarriedArrays {
  std::map<std::string, RowArrays> by_split;
  std::vector<WholeArray> whole;
  std::vector<std::string> left_out;  ///< The paths of those that cannot be copied.
};

/// All other arrays of the HDF5 file that holds these `splits`. Masks and maps are turned as the
/// images are. It passes over an array where is_dropped(its path, its new name).
CarriedArrays find_carried_arrays(
    const std::vector<DatasetLocation>& splits,
    const std::function<bool(const std::string&, const std::string&)>& is_dropped);

/// Whether a file of images has fields in place of labels: the arrays that `asked` names, or if
/// that is empty, ones that are called like `y`.
bool has_fields_for_labels(const Path& file, const std::string& asked);

/// Nothing for images of varying size.
std::optional<AxisOrder> axes_of_images(const DatasetLocation& split);

/// The fields for `rows` images in a file of labels: the array of that name, or without a name the
/// one that suits the `split`. Null where that has no positions.
std::unique_ptr<RowArray> open_field_file(const Path& file, const std::string& array,
                                          const std::string& split, int64_t rows,
                                          const AxisOrder& images);

}  // namespace convoy
