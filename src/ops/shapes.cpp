#include "shapes.h"

#include "convoy/base/error.h"

namespace convoy::ops {

std::string format_sample(const TensorType& type) {
  return format_shape({type.shape.begin() + 1, type.shape.end()});
}

TensorType with_columns(TensorType type, int64_t columns) {
  type.shape.back() = columns;
  return type;
}

AxisView::AxisView(const TensorType& type, size_t axis)
    : outer(element_count({type.shape.begin(), type.shape.begin() + static_cast<int>(axis)})),
      extent(type.shape.at(axis)),
      inner(type.elements() / outer / extent) {}

void require_spatial(const TensorType& x) {
  if (x.shape.size() >= 3 && x.shape.size() <= 5) return;
  throw InputError(
      "needs images or volumes, but its input is a flat vector of {}; move it before the layer "
      "that flattens",
      format_sample(x));
}

void require_few_positions(const TensorType& x) {
  if (x.rows() <= INT32_MAX) return;
  throw InputError("a micro-batch of {} has 2^31 positions or more; lower micro_batch, or crop",
                   format_shape(x.shape));
}

Shape volume_of(const TensorType& x) {
  Shape size(x.shape.begin() + 1, x.shape.end() - 1);
  size.insert(size.begin(), 3 - size.size(), 1);
  return size;
}

std::string letters_of(const Axes& axes) {
  std::string letters;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i]) letters += "dhw"[i];
  }
  return letters.empty() ? "none" : letters;
}

Attributes attributes_of(const Window& window, int64_t groups) {
  Attributes all{{"kernel", window.kernel}, {"stride", window.stride}, {"padding", window.padding}};
  if (element_count(window.dilation) > 1) all.emplace_back("dilation", window.dilation);
  if (window.ceil_mode) all.emplace_back("ceil_mode", true);
  if (groups > 1) all.emplace_back("groups", groups);
  return all;
}

std::vector<WindowAxis> slide(const Window& window, const TensorType& x) {
  require_spatial(x);
  std::vector<WindowAxis> axes;
  for (size_t i = 0; i + 2 < x.shape.size(); ++i) {
    WindowAxis axis{.input = x.shape[i + 1],
                    .kernel = window.kernel.at(i),
                    .stride = window.stride.at(i),
                    .padding = window.padding.at(i),
                    .dilation = window.dilation.at(i)};
    const int64_t padded = axis.input + 2 * axis.padding;
    const int64_t overhang = window.ceil_mode ? axis.stride - 1 : 0;
    if (axis.span() > padded + overhang) {
      throw InputError(
          "its {} window spans {}, but its input of {} has only {} with padding; use a smaller "
          "kernel, more padding, or less pooling and stride before it",
          format_shape(window.kernel), axis.span(), format_sample(x), padded);
    }
    axis.output = (padded + overhang - axis.span()) / axis.stride + 1;
    // No window starts in the padding at the end.
    if (window.ceil_mode && (axis.output - 1) * axis.stride >= axis.input + axis.padding) {
      --axis.output;
    }
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace convoy::ops
