// Graphs that try a PyTorch module by itself, without a job. Everything here throws InputError.
#pragma once

#include "convoy/base/field.h"
#include "convoy/base/record.h"
#include "convoy/base/text.h"
#include "convoy/graph/graph.h"
#include "convoy/pt2/stored_batch.h"

namespace convoy {

/// Repeats a stored batch in fp32, with the rewrites that a job gets. Its eval program gives the
/// outputs of evaluation mode. One step then puts each parameter's gradient in the parameter's
/// place, moves the buffers, and leaves the outputs of training mode in variables.
struct BatchGraph {
  struct Input {
    Field field;
    pt2::StoredTensor tensor;  ///< The field's rows.
  };

  Graph graph;
  std::vector<Input> inputs;

  /// Names the eval program's output, or the variable, that holds one of the module's results.
  static std::string result_name(size_t place) { return fmt::format("<result {}>", place); }
};

/// Without `fuses`, the eval program stays as it was imported.
BatchGraph build_batch_graph(const pt2::ArchivePtr& archive, const pt2::StoredBatch& batch,
                             bool fuses = true);

/// A node that convoy cannot import.
struct UnsupportedOp {
  std::string op;
  std::string module;  ///< These two are as pt2::Node has them.
  std::string source;
  std::string cause;
  CONVOY_FIELDS(op, module, source, cause)
};

std::vector<UnsupportedOp> unsupported_ops_of(const pt2::Archive& archive);

/// The sizes of micro-batch that the module can train on.
Range micro_batches_of(const pt2::Archive& archive);

/// Imports the module for its example's shapes, and throws what any job with it would.
void require_importable(const pt2::ArchivePtr& archive);

}  // namespace convoy
