// A module's parameters, buffers and constants, as the variables and tensors of one pass.
#pragma once

#include "flat_graph.h"
#include "import.h"

namespace convoy::aten {

class ModuleState {
 public:
  /// `written` has the inputs of `program` that the pass writes to.
  ModuleState(Builder& builder, pt2::ArchivePtr archive, const pt2::Program& program,
              const PassSetting& setting, const std::set<std::string>& written);

  /// What the job says of a submodule.
  const ModuleTreatment& treatment(const std::string& module);

  /// Parameters and the real buffers of the state_dict are variables, since they may be loaded from
  /// other files. They are declared when their values are first needed. The rest are constants.
  Tensor tensor(const pt2::StoredTensor& given);

  /// As Call::statistic(), by the buffer's name.
  VariableId statistic(const std::string& name, double keep, double take);

  /// Makes the buffer become the micro-batches' average of `now`. Throws InputError if that is not
  /// what the module would make it, and for any other stored tensor.
  void keep(const pt2::StoredTensor& stored, const Tensor& now);

  /// Declares the rest of the state_dict, so that checkpoints and exports are whole.
  void declare_unused();

 private:
  ValueId value_of(const pt2::StoredTensor& stored);
  VariableId declare_buffer(const pt2::StoredTensor& stored);
  Initialiser initialiser(const pt2::StoredTensor& stored) const;
  LayerTreatment treatment_of(const pt2::StoredTensor& stored);
  Order order_of(const pt2::StoredTensor& stored) const;

  Builder& builder_;
  pt2::ArchivePtr archive_;
  const pt2::Program& program_;
  const PassSetting& setting_;
  // These all go by the names of owners.
  std::set<std::string> filters_;
  std::set<std::string> written_;
  std::map<std::string, const pt2::StoredTensor*> owners_;
  std::map<std::string, ValueId> values_;
  std::set<std::string> statistics_;
  std::map<std::string, ModuleTreatment> treatments_;
};

}  // namespace convoy::aten
