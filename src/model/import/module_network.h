// A network whose `file` is an exported PyTorch module. Everything here throws JobError.
#pragma once

#include "convoy/model/modules.h"
#include "convoy/model/network.h"
#include "import.h"

namespace convoy {

/// Reads the network's keys, and opens its file, whose path is relative to `folder`. `recorded` is
/// the network's table in the run that is being resumed, or null.
void open_module(NetworkSpec& network, const Path& folder, const Tree& recorded,
                 const KeptModules& kept);

std::unique_ptr<Network> open_module_network(NetworkSpec& network);

/// Throws the problem, at the place where the job names the module's file.
[[noreturn]] void refuse_module(const NetworkSpec& network, const std::string& problem);

/// A job's graph is built many times, so this logs only the first of equal warnings.
void warn_once_of_module(const std::string& warning);

/// Appends a pass through the module, whose parts are frozen, scaled, placed and adapted as the job
/// says. `inputs` are all of forward()'s tensors, in order. It fills in `setting.treatment`.
std::vector<aten::NamedTensor> add_module_pass(Builder& builder, const NetworkSpec& network,
                                               const aten::Tensors& inputs,
                                               aten::PassSetting setting = {});

/// Makes `value`, whose first axis is the micro-batch, the argument of forward() at `index`. A
/// value that `has_channels` holds them last, and the module gets them first. It refuses a shape
/// that the export does not allow.
aten::Tensor module_argument(Builder& builder, const NetworkSpec& network, size_t index,
                             ValueId value, bool has_channels);

/// Whether forward() returns a single number first, or an item named `loss`.
bool returns_loss(const pt2::Program& program);

/// The one of the module's results that a task trains on: a lone tensor, the item named `logits`,
/// `out` or `sample`, or else the first of a tuple.
size_t main_result_of(const NetworkSpec& network);

/// Turns the module's results into what the task expects, with the channels last. `input` is the
/// shape of the task's input.
NetworkOutput output_of_module(Builder& builder, const NetworkSpec& network,
                               const std::vector<aten::NamedTensor>& results, const Shape& input,
                               const NetworkSetting& setting);

}  // namespace convoy
