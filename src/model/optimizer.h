// The table of optimizers, and what a training step needs of one.
#pragma once

#include "convoy/kernels/optimizer.h"
#include "convoy/model/model.h"
#include "convoy/model/network.h"

namespace convoy {

/// A row of the table, which is made from the files in optimizers/.
struct OptimizerType {
  kernels::OptimizerTraits traits;
  MapCommand (*lower)(kernels::OptimizerSetup& setup, int64_t count);
};

const std::map<std::string, OptimizerType>& optimizer_types();

/// The keys that each type reads.
const KeysByChoice& keys_by_optimizer();

/// All that [optimizer] may hold, whatever its type.
const std::vector<std::string>& keys_of_optimizer_table();

/// Checks the keys of the optimizer `type` in `keys`, and fills in their defaults. Returns its
/// betas, which are 0 if it has none.
kernels::OptimizerSetup::Betas read_optimizer_keys(const std::string& type, Section keys);

/// Reads [optimizer], and gives each network its own part of it.
void read_optimizers(Section optimizer, const TaskSpec& task, std::vector<NetworkSpec>& networks);

/// Applies the optimizer's no_decay and layer_decay to the parameters of `layers`, which are all
/// that it trains, from the input to the head.
void group_parameters(std::vector<Variable>& variables, const std::vector<NamedLayer>& layers,
                      const OptimizerSpec& optimizer);

}  // namespace convoy
