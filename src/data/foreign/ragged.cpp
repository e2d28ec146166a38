#include "convoy/data/foreign/ragged.h"

#include <algorithm>
#include <array>

#include "convoy/base/error.h"
#include "labels.h"

namespace convoy {

struct RaggedSplit::State {
  h5::File file;
  Arrays arrays;
  h5::Array images;
  std::optional<h5::Array> shapes;
  int64_t first_label;
};

RaggedSplit::RaggedSplit(std::unique_ptr<State> state) : state_(std::move(state)) {}
RaggedSplit::~RaggedSplit() = default;

std::unique_ptr<RaggedSplit> RaggedSplit::open(const DatasetLocation& location) {
  h5::File file = open_dataset_file(location.file);
  if (file.attribute_columns("split").is(Tree::Kind::null)) return nullptr;
  Arrays arrays = find_arrays(file, location);
  h5::Array images = file.array(arrays.images);
  if (!images.is_ragged()) return nullptr;
  const int64_t rows = arrays.image_rows.count(images.shape().at(0));
  if (rows > 0) images.require_written(arrays.image_rows.reach(rows));
  std::optional<h5::Array> shapes;
  for (const std::string& path : images.scales()) {
    if (file.array(path).text_attribute("NAME") == "shapes") shapes.emplace(file.array(path));
  }
  if (shapes && shapes->shape() != Shape{images.shape().at(0), 3}) {
    shapes->place().fail("it must hold the channels, height and width of each image");
  }
  return std::unique_ptr<RaggedSplit>(new RaggedSplit(
      std::make_unique<State>(State{std::move(file), std::move(arrays), std::move(images),
                                    std::move(shapes), location.first_label})));
}

int64_t RaggedSplit::rows() const {
  return state_->arrays.image_rows.count(state_->images.shape().at(0));
}

std::vector<int32_t> RaggedSplit::labels() const {
  constexpr int64_t limit = 1 << 20;
  const Arrays& arrays = state_->arrays;
  if (arrays.labels.empty()) return {};
  Labels stored(state_->file.array(arrays.labels), arrays.label_rows, rows(), state_->first_label);
  std::vector<double> values(rows());
  stored.read({0, rows()}, values.data());
  for (int64_t row = 0; row < rows(); ++row) {
    if (!is_label(values[row], limit)) stored.refuse(row, values[row], limit);
  }
  return {values.begin(), values.end()};
}

RaggedImage RaggedSplit::read(int64_t row) const {
  const Range stored = state_->arrays.image_rows.run_at({row, row + 1});
  RaggedImage image{.pixels = state_->images.read_ragged(stored.begin)};
  const std::optional<h5::Array>& shapes = state_->shapes;
  if (!shapes) return image;
  std::array<int32_t, 3> extents{};
  shapes->read(stored, DType::i32, extents.data());
  image.shape.assign(extents.begin(), extents.end());
  if (std::ranges::min(extents) < 1 || element_count(image.shape) != std::ssize(image.pixels)) {
    throw InputError("it has {} values, but the shape {}", image.pixels.size(),
                     format_shape(image.shape));
  }
  return image;
}

}  // namespace convoy
