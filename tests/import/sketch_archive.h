// An archive without a file, for a graph that a test makes.
#pragma once

#include <numeric>

#include "import/flat_graph.h"
#include "import/import.h"

namespace convoy::aten {

/// Its stored tensors hold 1, 2, 3 and so on.
class SketchArchive : public pt2::Archive {
 public:
  const Path& path() const override { return path_; }
  const pt2::Program& program() const override { return own; }
  const pt2::Program* evaluation() const override { return nullptr; }
  void read(const pt2::StoredTensor& /*tensor*/, std::span<float> values) const override {
    ++reads;
    std::iota(values.begin(), values.end(), 1.0F);
  }
  void read(const pt2::StoredTensor& /*tensor*/, std::span<double> values) const override {
    std::iota(values.begin(), values.end(), 1.0);
  }
  bool has_parameters() const override { return true; }
  std::shared_ptr<const pt2::StoredBatch> stored_batch() const override { return nullptr; }
  std::string graph_hash() const override { return ""; }
  std::string weights_hash() const override { return ""; }
  std::string compact() const override { return ""; }

  pt2::Program own;
  mutable int reads = 0;  ///< Of variables.

 private:
  Path path_ = "sketch.pt2";
};

}  // namespace convoy::aten
