// Appending a pass through an exported PyTorch module to a program.
#pragma once

#include "call.h"
#include "convoy/model/module_check.h"

namespace convoy::aten {

/// What a job says of one of the module's submodules.
struct ModuleTreatment {
  LayerTreatment layer;
  std::optional<LoraSpec> lora;
};

struct PassSetting {
  /// By the path of a submodule or a stored tensor, which is empty for the module itself. The
  /// function may be empty.
  std::function<ModuleTreatment(const std::string& module)> treatment;
  /// If set, the pass ends with this submodule's last node, whose result is its only one.
  std::optional<std::string> last_module;
  /// Whether the module's noise is part of its loss, and so is also drawn in evaluation.
  bool draws_in_evaluation = false;
  /// If set, the pass repeats the stored batch, and these are the tensors that PyTorch drew.
  std::optional<Tensors> stored_draws;
};

struct NamedTensor {
  std::string name;  ///< As pt2::Port has it.
  Tensor tensor;
};

/// Appends a pass in the builder's mode. `inputs` are in the order of pt2::Program::inputs. The
/// variables have Builder::use's prefix before their names in the state_dict, and start from the
/// file's values. Throws InputError, which lists all unsupported ops at once, each with its module
/// and source line.
std::vector<NamedTensor> add_pass(Builder& builder, const pt2::ArchivePtr& archive,
                                  const Tensors& inputs, const PassSetting& setting = {});

/// Tries both graphs at the exported sizes, and lists all nodes that fail. It reads no parameter.
std::vector<UnsupportedOp> unsupported_ops(const pt2::Archive& archive);

/// The sizes of micro-batch for which add_pass() computes what the module would.
Range allowed_batches(const pt2::Archive& archive);

/// Throws InputError, with the fix, if the file was exported in evaluation mode, or if its
/// evaluation form cannot be derived.
void require_trainable(const pt2::Archive& archive, bool draws_in_evaluation);

}  // namespace convoy::aten
