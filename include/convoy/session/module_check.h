// Describing a PyTorch module's file, and checking that convoy computes what PyTorch did for the
// batch that convoy.save_module has stored in it.
#pragma once

#include <exception>

#include "convoy/model/module_check.h"

namespace convoy {

/// How far one kind of tensor lies from PyTorch's float64.
struct Agreement {
  std::string kind;  ///< "outputs", "gradients", "buffers" or "evaluation".
  int64_t tensors = 0;
  // As multiples of the error of PyTorch's own fp32.
  double median = 0;
  double worst = 0;
  std::string worst_tensor;
  double tolerance = 0;  ///< What the median tensor may differ by, as a share of its size.
  CONVOY_FIELDS(kind, tensors, median, worst, worst_tensor, tolerance)
};

struct BatchCheck {
  bool matches = true;
  std::vector<Agreement> agreements;
  std::vector<std::string> differences;  ///< Such as "the gradient of fc.bias by 12%".
  std::vector<std::string> suspects;     ///< As pt2::StoredBatch has them.
  CONVOY_FIELDS(matches, agreements, differences, suspects)
};

struct PortDescription {
  std::string name;
  Shape shape;  ///< The example's.
  std::string dtype;
  CONVOY_FIELDS(name, shape, dtype)
};

struct ModuleDescription {
  std::string kind = "pytorch_module";
  Path file;
  std::vector<PortDescription> inputs;
  std::vector<PortDescription> outputs;
  int64_t nodes = 0;
  int64_t parameters = 0;
  int64_t trained_parameters = 0;
  int64_t least_micro_batch = 0;
  std::optional<int64_t> most_micro_batch;
  bool has_evaluation_graph = false;
  std::string graph_hash;
  std::string weights_hash;
  std::vector<UnsupportedOp> unsupported;
  std::optional<BatchCheck> check;
  std::optional<std::string> problem;  ///< Why no job can train it.
  CONVOY_FIELDS(kind, file, inputs, outputs, nodes, parameters, trained_parameters,
                least_micro_batch, most_micro_batch, has_evaluation_graph, graph_hash, weights_hash,
                unsupported, check, problem)

  std::exception_ptr failure;  ///< The problem, with its exit status.
};

/// Throws InputError only if the file cannot be read.
ModuleDescription describe_module(const Path& file);

std::string format_description(const ModuleDescription& module);

}  // namespace convoy
