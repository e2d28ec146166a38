#include "labels.h"

#include <algorithm>

#include "convoy/data/foreign/names.h"

namespace convoy {
namespace {

constexpr int64_t values_per_read = 1 << 14;
constexpr int64_t max_one_hot_classes = 1 << 20;

}  // namespace

Labels::Labels(h5::Array array, RowChoice choice, int64_t rows, int64_t first_label)
    : array_(std::move(array)),
      choice_(std::move(choice)),
      first_label_(static_cast<double>(first_label)) {
  const Shape& shape = array_.shape();
  const h5::Place& place = array_.place();
  if (!array_.holds_numbers())
    place.fail("labels must be integers; their names belong in /classes");
  const std::string misshapen = fmt::format(
      "its shape is {}, but labels are one class number per image (N or N,1), or one-hot rows",
      format_shape(shape));
  if (shape.empty()) place.fail(misshapen);
  if (choice_.count(shape[0]) != rows && shape.back() == rows) axis_ = shape.size() - 1;
  if (choice_.count(shape[axis_]) != rows) {
    const int64_t count = choice_.count(shape[0] == 1 ? shape.back() : shape[0]);
    place.fail(
        "it has {} for {}; each image needs one. If the images do not lie along their "
        "array's first axis, give a layout such as \"cwhn\"",
        count_of(count, "label"), count_of(rows, "image"));
  }
  width_ = element_count(shape) / shape[axis_];
  if (width_ == 1) return;
  if (shape.size() > 2 || width_ < 1 || width_ > max_one_hot_classes) place.fail(misshapen);
  matrix_.resize(std::max(width_, values_per_read));
  double first = 0;
  read({0, 1}, &first);
  if (std::isnan(first)) place.fail(misshapen);
}

int64_t Labels::buffer_bytes() const {
  return static_cast<int64_t>((matrix_.size() + choice_.list.size()) * sizeof(double));
}

void Labels::read(Range rows, double* labels) {
  while (!rows.empty()) {
    Range run = choice_.run_at(rows);
    if (width_ > 1) {
      run.end = std::min(run.end, run.begin + std::ssize(matrix_) / width_);
      read_one_hot(run, labels);
    } else {
      array_.read(run, labels, axis_);
      for (int64_t i = 0; i < run.size(); ++i) labels[i] -= first_label_;
    }
    rows.begin += run.size();
    labels += run.size();
  }
}

void Labels::read_one_hot(Range stored, double* labels) {
  array_.read(stored, matrix_.data(), axis_);
  for (int64_t i = 0; i < stored.size(); ++i) {
    labels[i] = axis_ == 0 ? hot_position(&matrix_[i * width_], width_, 1)
                           : hot_position(&matrix_[i], width_, stored.size());
  }
}

void Labels::refuse(int64_t row, double label, int64_t limit) const {
  const int64_t stored = choice_.run_at({row, row + 1}).begin;
  if (width_ > 1 && std::isnan(label)) {
    array_.place().fail("row {} is not one-hot; it needs a single 1 among zeros", stored);
  }
  const double first = width_ > 1 ? 0 : first_label_;
  const bool may_count_from_one = first == 0 && width_ == 1 && label == static_cast<double>(limit);
  array_.place().fail(
      "row {} has the label {}, but labels must be whole numbers from {} to {}; check "
      "the labels and the model's number of outputs{}",
      stored, label + first, first, first + static_cast<double>(limit - 1),
      may_count_from_one ? ", or give first_label = 1" : "");
}

}  // namespace convoy
