// Fuel's images of varying size, which can only be converted. Failures throw InputError.
#pragma once

#include "convoy/data/dataset.h"

namespace convoy {

struct RaggedImage {
  Shape shape;         ///< C,H,W.
  std::string pixels;  ///< uint8, in that order. With no shape, they are an image file's bytes.
};

class RaggedSplit {
 public:
  /// Null where the split's images are an ordinary array.
  static std::unique_ptr<RaggedSplit> open(const DatasetLocation& location);
  ~RaggedSplit();

  int64_t rows() const;

  /// One for each row, or none.
  std::vector<int32_t> labels() const;

  RaggedImage read(int64_t row) const;

 private:
  struct State;
  explicit RaggedSplit(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace convoy
