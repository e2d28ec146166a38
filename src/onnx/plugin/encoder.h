// What the plug-in that links libonnx offers: the bytes of a file, apart from its tensors'
// elements.
#pragma once

#include <optional>

#include "convoy/onnx/model.h"

namespace convoy::onnx {

/// A file is `head`, then for each initializer its entry of `tensors` followed by its elements,
/// unless those are external, and then `tail`.
struct Encoding {
  std::string head;
  std::vector<std::string> tensors;
  std::string tail;
};

struct ExternalData {
  std::string file_name;
  std::vector<std::optional<int64_t>> offsets;  ///< For each initializer, if it lies there.
};

struct Encoder {
  /// The bytes with which all of convoy's files start.
  std::string (*signature)();
  Encoding (*encode)(const Model& model, const ExternalData& external);
};

}  // namespace convoy::onnx
