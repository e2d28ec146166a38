#include "windows.h"

#include "convoy/base/text.h"

namespace convoy::selftest {

ops::Window even_window(const Shape& x, int64_t kernel, int64_t stride, int64_t padding,
                        int64_t dilation) {
  const size_t axes = x.size() - 2;
  return {Shape(axes, kernel), Shape(axes, stride), Shape(axes, padding), Shape(axes, dilation)};
}

std::string describe(const ops::Window& window) {
  const auto part = [](const char* name, const Shape& values, int64_t usual) {
    return values == Shape(values.size(), usual)
               ? ""
               : fmt::format(" {} {}", name, format_shape(values));
  };
  return fmt::format("{}{}{}{}", format_shape(window.kernel), part("stride", window.stride, 1),
                     part("padding", window.padding, 0), part("dilation", window.dilation, 1));
}

Shape coordinates_of(int64_t index, const Shape& extents) {
  Shape coordinates(extents.size());
  for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis]) {
    coordinates[axis] = index % extents[axis];
  }
  return coordinates;
}

int64_t index_of(const Shape& coordinates, const Shape& extents) {
  int64_t index = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (coordinates[axis] < 0 || coordinates[axis] >= extents[axis]) return -1;
    index = index * extents[axis] + coordinates[axis];
  }
  return index;
}

Shape spatial_extents(const Shape& x) {
  return {x.begin() + 1, x.end() - 1};
}

std::vector<std::vector<Contact>> find_contacts(const Shape& x, const ops::Window& window) {
  const Shape input = spatial_extents(x);
  Shape output;
  for (size_t i = 0; i < input.size(); ++i) {
    const int64_t reach = window.dilation[i] * (window.kernel[i] - 1);
    output.push_back((input[i] + 2 * window.padding[i] - reach - 1) / window.stride[i] + 1);
  }
  const int64_t inputs = element_count(input);
  const int64_t outputs = element_count(output);
  std::vector<std::vector<Contact>> contacts(x[0] * outputs);
  for (int64_t position = 0; position < outputs; ++position) {
    const Shape corner = coordinates_of(position, output);
    for (int64_t tap = 0; tap < element_count(window.kernel); ++tap) {
      Shape at = coordinates_of(tap, window.kernel);
      for (size_t i = 0; i < at.size(); ++i) {
        at[i] = corner[i] * window.stride[i] + at[i] * window.dilation[i] - window.padding[i];
      }
      const int64_t source = index_of(at, input);
      for (int64_t sample = 0; source >= 0 && sample < x[0]; ++sample) {
        contacts[sample * outputs + position].push_back({tap, sample * inputs + source});
      }
    }
  }
  return contacts;
}

std::vector<int64_t> find_largest(const Numbers& x, const Shape& shape, const ops::Window& window) {
  const int64_t channels = shape.back();
  std::vector<int64_t> largest;
  for (const std::vector<Contact>& contacts : find_contacts(shape, window)) {
    for (int64_t c = 0; c < channels; ++c) {
      int64_t best = contacts.front().input_row * channels + c;
      for (const Contact& contact : contacts) {
        const int64_t element = contact.input_row * channels + c;
        if (x[element] > x[best]) best = element;
      }
      largest.push_back(best);
    }
  }
  return largest;
}

}  // namespace convoy::selftest
