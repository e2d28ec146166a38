// Writing ONNX files. This needs the plug-in that links libonnx, and throws Error without it.
#pragma once

#include "convoy/base/files.h"
#include "convoy/onnx/model.h"

namespace convoy::onnx {

/// Protobuf reads no message of 2 GiB or more. The rest is room for the graph.
constexpr int64_t most_inline_bytes = 2'000'000'000;

/// Whether the model's tensors take so many bytes that they lie in a file of their own.
bool has_external_data(const Model& model, int64_t inline_bytes = most_inline_bytes);

/// The name of that file, such as model.onnx.data.
Path external_data_path(const Path& file);

/// Whether convoy wrote this ONNX file.
bool is_own_file(const Path& file);

/// Publishes the file together with its external data, with one tensor in memory at a time. Equal
/// models give equal bytes. An earlier export's external data is replaced or removed.
void write_model(const Model& model, const Path& file, int64_t inline_bytes = most_inline_bytes);

}  // namespace convoy::onnx
