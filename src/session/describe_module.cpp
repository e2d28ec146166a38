#include <cmath>

#include "batch_check.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/os/cores.h"

namespace convoy {
namespace {

std::vector<PortDescription> describe_ports(const std::vector<pt2::Port>& ports,
                                            const pt2::Graph& graph) {
  return transformed(ports, [&](const pt2::Port& port) {
    const pt2::TensorMeta& meta = graph.tensors.at(port.value);
    return PortDescription{port.name, meta.shape, meta.dtype};
  });
}

void count_parameters(const pt2::Program& program, ModuleDescription& module) {
  for (const auto& [value, tensor] : program.stored) {
    if (tensor.role != pt2::StoredTensor::Role::parameter || tensor.owner != tensor.name) continue;
    const int64_t count = element_count(tensor.meta.shape);
    module.parameters = checked_add(module.parameters, count);
    if (tensor.requires_grad) module.trained_parameters += count;
  }
}

BatchCheck check_batch(const pt2::ArchivePtr& archive,
                       std::shared_ptr<const pt2::StoredBatch> batch) {
  const int64_t spare = spare_process_bytes();
  BatchChecker checker(archive, std::move(batch), default_threads({find_own_cores()}, 0), spare);
  if (checker.bytes() <= spare) return checker.run();
  throw Error(ExitStatus::does_not_fit,
              "checking the stored batch of {} takes {} of RAM, but {} is left here; run this on a "
              "larger node, or save the module with a smaller example",
              archive->path(), format_bytes(checker.bytes()),
              format_bytes(std::max<int64_t>(spare, 0)));
}

std::string format_ports(const std::vector<PortDescription>& ports) {
  return join(transformed(ports, [](const PortDescription& port) {
    return fmt::format("{}{}{} {}", port.name, port.name.empty() ? "" : " ",
                       port.shape.empty() ? "one" : format_shape(port.shape), port.dtype);
  }));
}

std::string format_micro_batches(const ModuleDescription& module) {
  const int64_t least = module.least_micro_batch;
  if (!module.most_micro_batch) return fmt::format("{} or more", least);
  if (*module.most_micro_batch == least) return fmt::format("only {}", least);
  return fmt::format("{} to {}", least, *module.most_micro_batch);
}

std::string format_check(const BatchCheck& check) {
  std::vector<std::vector<std::string>> rows{{"", "tensors", "median", "worst", ""}};
  for (const Agreement& one : check.agreements) {
    rows.push_back({"  " + one.kind, std::to_string(one.tensors), fmt::format("{:.1f}", one.median),
                    fmt::format("{:.1f}", one.worst), one.worst_tensor});
  }
  return fmt::format(
      "stored batch: {}. Errors against float64, as multiples of those of PyTorch's fp32:\n{}",
      check.matches ? "matches PyTorch" : "DIFFERS from PyTorch", format_table(rows, "lrrrl"));
}

}  // namespace

ModuleDescription describe_module(const Path& file) {
  const pt2::ArchivePtr archive = pt2::open_archive(file);
  const pt2::Program& program = archive->program();
  ModuleDescription module{.file = file,
                           .inputs = describe_ports(program.inputs, program.graph),
                           .outputs = describe_ports(program.outputs, program.graph),
                           .nodes = std::ssize(program.graph.nodes),
                           .has_evaluation_graph = archive->evaluation() != nullptr,
                           .graph_hash = archive->graph_hash(),
                           .weights_hash = archive->weights_hash()};
  count_parameters(program, module);
  const Range batches = micro_batches_of(*archive);
  module.least_micro_batch = batches.begin;
  if (batches.end <= input_limit::dataset_rows) module.most_micro_batch = batches.end - 1;
  try {
    require_importable(archive);
    refuse_custom_functions(program, file);
    if (auto batch = archive->stored_batch()) {
      module.check = check_batch(archive, std::move(batch));
      require_match(*module.check, file);
    }
  } catch (const Error& error) {
    if (error.status() == ExitStatus::bad_input) module.unsupported = unsupported_ops_of(*archive);
    module.problem = error.what();
    module.failure = std::current_exception();
  }
  return module;
}

std::string format_description(const ModuleDescription& module) {
  std::string text = fmt::format(
      "{}: a PyTorch module with {}, from {}\ntakes: {}\nreturns: {}\nparameters: {}, of which {} "
      "learn\nmicro_batch: {}\ngraph_hash: {}\nweights_hash: {}\n",
      module.file, count_of(module.nodes, "op"),
      module.has_evaluation_graph ? "convoy.save_module" : "torch.export",
      format_ports(module.inputs), format_ports(module.outputs), module.parameters,
      module.trained_parameters, format_micro_batches(module), module.graph_hash,
      module.weights_hash);
  if (module.check) return text + format_check(*module.check);
  if (!module.has_evaluation_graph)
    text += fmt::format("stored batch: none. {}\n", plain_export_note);
  return text;
}

}  // namespace convoy
