// Arrays that stand where labels would, but hold measurements or several labels for each row.
// Failures throw InputError.
#pragma once

#include "catalogue.h"
#include "convoy/convert/convert.h"

namespace convoy {

/// The numbers of an array with a row for each item.
struct NumberRows {
  std::string name;    ///< The array's own, such as "y_train".
  std::string origin;  ///< For messages.
  int64_t width = 0;
  std::vector<double> values;

  void add(std::span<const double> row) {
    width = std::ssize(row);
    append(values, row);
  }
  int64_t rows() const { return width > 0 ? std::ssize(values) / width : 0; }
  std::span<const double> row(int64_t index) const {
    return std::span(values).subspan(index * width, width);
  }
};

/// The arrays that --labels names. Without it, these are the ones that --target-column names.
std::vector<std::string> asked_label_arrays(const ConvertOptions& options);

/// Whether such an array holds targets: by its values, by a flag, or since an earlier one did.
bool holds_targets(const NumberRows& array, const ConvertOptions& options,
                   const Catalogue& catalogue);

/// Gives its rows to the items of the reader that was added last.
void give_targets(const NumberRows& array, Catalogue& catalogue);

/// The same for an array `targets` that is carried along, which then only balances the splits. It
/// does nothing where the rows have other labels or targets, or the array does not suit them.
void balance_by(const NumberRows& array, Catalogue& catalogue);

/// Settles the kind of targets that arrays gave, checks them, and logs how many are missing.
void finish_targets(const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
