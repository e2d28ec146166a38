#include "import.h"

#include "batches.h"
#include "convoy/base/input_limits.h"
#include "idioms.h"
#include "importer.h"
#include "modes.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

bool has_dynamic_batch(const pt2::Program& program) {
  return program.batches.size() > 1;
}

/// The first axis of the first input that has one.
int64_t batch_of(const std::vector<Shape>& inputs) {
  const auto first = std::ranges::find_if_not(inputs, &Shape::empty);
  return first == inputs.end() ? 1 : first->front();
}

std::vector<Shape> input_shapes(const FlatGraph& graph, const pt2::Program& program) {
  return transformed(program.inputs,
                     [&](const pt2::Port& port) { return graph.tensors.at(port.value).shape; });
}

FlatGraph live_graph(const pt2::Program& program) {
  FlatGraph graph = flatten(program);
  drop_dead_steps(graph, program);
  return graph;
}

std::vector<const pt2::Program*> programs_of(const pt2::Archive& archive) {
  if (archive.evaluation() == nullptr) return {&archive.program()};
  return {&archive.program(), archive.evaluation()};
}

/// Imports the graph into a program that nobody runs, with inputs of the recorded shapes.
std::vector<UnsupportedOp> try_graph(const pt2::Archive& archive, const pt2::Program& program,
                                     const FlatGraph& graph) {
  Graph scratch{.micro_batch = std::max<int64_t>(batch_of(input_shapes(graph, program)), 1)};
  Builder builder(scratch, &program == &archive.program() ? Mode::train : Mode::eval, 0);
  const Tensors inputs = transformed(program.inputs, [&](const pt2::Port& port) {
    const pt2::TensorMeta& meta = graph.tensors.at(port.value);
    if (element_count(meta.shape) == 0) return full(meta.shape, 0, meta.scalar);
    const Order order = plain_order(meta.shape.size());
    const ValueId feed = builder.program().feed(port.value, {arranged(meta.shape, order)});
    return Tensor(builder, feed, meta.shape, order, meta.scalar);
  });
  const PassSetting setting;
  const pt2::ArchivePtr borrowed(pt2::ArchivePtr(), &archive);
  std::vector<UnsupportedOp> failures;
  Importer importer(builder, borrowed, program, graph, setting, false);
  importer.failures = &failures;
  try {
    importer.run(inputs);
  } catch (const InputError& error) {
    failures.push_back({.op = "forward()", .cause = error.what()});
  }
  return failures;
}

/// Says what keeps a static export to its own batch size. Empty if nothing does.
std::string obstacle_to_other_batches(const pt2::Archive& archive, const pt2::Program& program) {
  FlatGraph graph = live_graph(program);
  try {
    change_batch(graph, program, checked_add(program.batches.begin, 1));
  } catch (const InputError& error) {
    return error.what();
  }
  // Only their values show whether constants are the same for all samples.
  const auto stretches = [](const Step& step) { return step.node.op == stretch_op; };
  if (std::ranges::none_of(graph.steps, stretches)) return "";
  for (const UnsupportedOp& failure : try_graph(archive, program, graph)) {
    if (failure.op != stretch_op) continue;
    return fmt::format(
        "{}: {}", describe({.op = "a node", .module = failure.module, .source = failure.source}),
        failure.cause);
  }
  return "";
}

/// The exporter's least dynamic size is 2, only because it treats a size of 1 as a special case.
Range dynamic_batches(const pt2::Program& program) {
  return {program.batches.begin <= 2 ? 1 : program.batches.begin, program.batches.end};
}

void fit_to_batch(FlatGraph& graph, const pt2::Archive& archive, const pt2::Program& program,
                  int64_t batch) {
  const Range allowed = has_dynamic_batch(program) ? dynamic_batches(program) : program.batches;
  if (program.batches.empty() || (batch >= allowed.begin && batch < allowed.end)) return;
  if (has_dynamic_batch(program)) {
    throw InputError(
        "it was exported for batches of {} to {}, but micro_batch is {}; change micro_batch, or "
        "the "
        "limits of the export's Dim",
        allowed.begin, allowed.end - 1, batch);
  }
  const std::string obstacle = obstacle_to_other_batches(archive, program);
  if (obstacle.empty()) return change_batch(graph, program, batch);
  throw InputError(
      "it was exported for a batch of {0}, but micro_batch is {1}, and {2}. Set micro_batch = {0}, "
      "or save it with convoy.save_module, or export it with a batch of 2 or more and "
      "dynamic_shapes=({{0: torch.export.Dim.AUTO}},)",
      allowed.begin, batch, obstacle);
}

std::vector<NamedTensor> import_pass(Builder& builder, const pt2::ArchivePtr& archive,
                                     const Tensors& inputs, const PassSetting& setting) {
  const bool is_derived = !builder.is_training() && archive->evaluation() == nullptr;
  const pt2::Program& program =
      builder.is_training() || is_derived ? archive->program() : *archive->evaluation();
  FlatGraph graph = flatten(program);
  if (setting.last_module) end_with_module(graph, *setting.last_module);
  drop_dead_steps(graph, program);
  if (is_derived) derive_evaluation(graph, program, setting.draws_in_evaluation);
  fit_to_batch(graph, *archive, program, batch_of(transformed(inputs, &Tensor::shape)));
  recognise_idioms(graph);
  return Importer(builder, archive, program, graph, setting, is_derived).run(inputs);
}

/// Calls of one op that fail for one cause share a line.
std::string format_unsupported(const std::vector<UnsupportedOp>& all) {
  std::vector<std::pair<std::string, std::string>> kinds;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> places;
  for (const UnsupportedOp& one : all) {
    std::vector<std::string>& own = places[{one.op, one.cause}];
    if (own.empty()) kinds.emplace_back(one.op, one.cause);
    const std::string module = one.module.empty() ? "forward()" : fmt::format("'{}'", one.module);
    own.push_back(one.source.empty() ? module : fmt::format("{} ({})", module, one.source));
  }
  std::string text;
  for (const auto& kind : kinds) {
    text += fmt::format("\n  {} in {}: {}", kind.first, join_first(places[kind]), kind.second);
  }
  return text;
}

}  // namespace

std::vector<NamedTensor> add_pass(Builder& builder, const pt2::ArchivePtr& archive,
                                  const Tensors& inputs, const PassSetting& setting) {
  try {
    return import_pass(builder, archive, inputs, setting);
  } catch (const JobError&) {
    throw;
  } catch (const InputError& error) {
    // What is unsupported needs a change to the module, and so comes first, all at once.
    const std::vector<UnsupportedOp> all = unsupported_ops(*archive);
    if (all.empty()) throw InputError("{}: {}", archive->path().string(), error.what());
    throw InputError("{} has ops that convoy cannot run; write these with other ops:{}",
                     archive->path().string(), format_unsupported(all));
  }
}

std::vector<UnsupportedOp> unsupported_ops(const pt2::Archive& archive) {
  std::vector<UnsupportedOp> all;
  std::set<std::vector<std::string>> seen;
  for (const pt2::Program* program : programs_of(archive)) {
    for (const UnsupportedOp& one : try_graph(archive, *program, live_graph(*program))) {
      if (seen.insert({one.op, one.module, one.source, one.cause}).second) all.push_back(one);
    }
  }
  return all;
}

Range allowed_batches(const pt2::Archive& archive) {
  Range allowed{1, input_limit::dataset_rows + 1};
  for (const pt2::Program* program : programs_of(archive)) {
    if (has_dynamic_batch(*program)) {
      allowed = intersect(allowed, dynamic_batches(*program));
    } else if (!program->batches.empty() && !obstacle_to_other_batches(archive, *program).empty()) {
      allowed = intersect(allowed, program->batches);
    }
  }
  return allowed;
}

void require_trainable(const pt2::Archive& archive, bool draws_in_evaluation) {
  if (archive.evaluation() != nullptr) return;
  const pt2::Program& program = archive.program();
  FlatGraph graph = live_graph(program);
  try {
    if (const std::string sign = sign_of_evaluation_mode(graph, program); !sign.empty()) {
      throw InputError(
          "it seems to have been exported in evaluation mode, since {}. Export model.train(), or "
          "save it with convoy.save_module(model, example_args, path), which also keeps layers "
          "that are meant to be so",
          sign);
    }
    derive_evaluation(graph, program, draws_in_evaluation);
  } catch (const InputError& error) {
    throw InputError("{}: {}", archive.path().string(), error.what());
  }
}

}  // namespace convoy::aten
