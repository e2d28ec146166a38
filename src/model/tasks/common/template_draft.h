#pragma once

#include "convoy/model/templates.h"

namespace convoy {

/// A template while its task fits it to the data. A network is named by its place in the file.
class TemplateDraft {
 public:
  TemplateDraft(Tree& job, const TemplateData& data)
      : job_(job), data_(data), sides_(data.image.begin(), data.image.end() - 1) {}

  /// One of the file's tables, which is made if it is missing.
  Tree& table(std::string_view name);
  std::vector<Tree>& layers(size_t network);
  Tree& first_of_type(size_t network, const std::string& type);
  /// The sides of the images as the network gets them, divided by `divisor`.
  Shape sides_over(int64_t divisor) const;

  /// Sets data.mean and data.std to those of the data.
  void normalise();
  /// Crops the images for a network that halves them so often, and doubles them again.
  void crop_to_multiple(int64_t multiple);
  /// Makes the network give images with the channels and the range of the data.
  void end_in_images(size_t network);

 private:
  Tree& job_;
  const TemplateData& data_;
  Shape sides_;
};

/// A value for a key such as `kernel`: one number if all axes agree, and else a list.
Tree per_axis_value(const Shape& values);

}  // namespace convoy
