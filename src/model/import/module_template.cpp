#include "convoy/model/module_template.h"

#include <bit>

#include "convoy/base/log.h"
#include "module_network.h"
#include "submodules.h"
#include "tasks/common/module_arguments.h"

namespace convoy {
namespace {

Tree task_for_module(const ModuleOutline& module, Head head) {
  if (module.returns_loss) {
    Tree task = Tree::table({{"type", "module"}});
    if (module.draws_noise) task.set("average", 0.999);
    return task;
  }
  if (module.takes_integers) {
    return Tree::table({{"type", "language_model"}, {"sequence_length", module.sample.at(0)}});
  }
  if (head == Head::none) return Tree::table({{"type", "autoencoder"}});
  if (head == Head::mask) return Tree::table({{"type", "segment"}});
  if (head == Head::values) return Tree::table({{"type", "regress"}, {"standardize", true}});
  Tree task = Tree::table({{"type", "classify"}});
  if (head == Head::any_classes) task.set("multi_label", true);
  return task;
}

/// AdamW's steps do not depend on the scale of the gradients, of which nothing is known here.
Tree optimizer_for_module(const ModuleOutline& module) {
  Tree optimizer = Tree::table({{"type", "adamw"},
                                {"lr", module.has_attention ? 5e-4 : 1e-3},
                                {"weight_decay", module.returns_loss ? 0 : 0.05},
                                {"schedule", "cosine"},
                                {"warmup_steps", 100}});
  if (module.has_attention || module.takes_integers) optimizer.set("clip_norm", 1);
  return optimizer;
}

Tree training_for_module(const ModuleOutline& module) {
  constexpr int64_t tokens_in_batch = 2048;
  constexpr int64_t small_sample = int64_t{64} * 64 * 3;
  const int64_t size = std::max<int64_t>(element_count(module.sample), 1);
  if (module.takes_integers && !module.returns_loss) {
    const uint64_t batch = std::bit_floor(std::clamp<uint64_t>(tokens_in_batch / size, 8, 32));
    return Tree::table({{"steps", 2000}, {"batch", batch}, {"eval_every", 500}, {"seed", 1}});
  }
  return Tree::table({{"epochs", 10}, {"batch", size <= small_sample ? 128 : 64}, {"seed", 1}});
}

}  // namespace

bool ModuleOutline::allows_sides(const Shape& extents) const {
  return std::ranges::equal(extents, open_sides, [](int64_t extent, Range allowed) {
    return extent >= allowed.begin && extent < allowed.end;
  });
}

bool ModuleOutline::gives_map() const {
  if (sample.size() < 2 || takes_integers) return false;
  const Shape sides(sample.begin(), sample.end() - 1);
  return output.size() == sample.size() || (sides.size() > 1 && output == sides);
}

ModuleOutline outline_module(const Path& file) {
  NetworkSpec network{{.name = "model"}};
  network.module = {.keys = Tree::table({{"file", replace_all(file.string(), "${", "$${")}})};
  network.module->keys.find("file")->origin = "--model";
  open_module(network, {}, {}, {});
  const ModuleSpec& module = *network.module;
  const pt2::Program& program = module.archive->program();
  const pt2::TensorMeta& input = program.graph.tensors.at(program.inputs[0].value);
  ModuleOutline outline{.sample = sample_shape_of(module),
                        .takes_integers = input.scalar == pt2::Scalar::integer,
                        .returns_loss = returns_loss(program),
                        .micro_batches = module.micro_batches,
                        .trains_batch_norm = network.trains_batch_norm};
  aten::require_trainable(*module.archive, outline.returns_loss);
  const std::vector<Range>& extents = program.inputs[0].extents;
  if (extents.size() > 2) outline.open_sides.assign(extents.begin() + 2, extents.end());
  outline.has_attention = std::ranges::any_of(program.graph.nodes, [](const pt2::Node& node) {
    return contains(node.op, "attention") || contains(node.module_class, "Attention");
  });
  const std::string matrix = Submodules(network).last_linear();
  if (contains(matrix, ".")) outline.head = matrix.substr(0, matrix.rfind('.'));
  if (outline.returns_loss) {
    Tree keys = Tree::table();
    TaskSpec task;
    ask_for_arguments(network, {keys, "[task]"}, task);
    outline.content = task.content;
    outline.draws_noise = std::ranges::any_of(
        program.graph.nodes, [](const pt2::Node& node) { return node.op.starts_with("randn"); });
    return outline;
  }
  const Shape& output =
      program.graph.tensors.at(program.outputs[main_result_of(network)].value).shape;
  if (!output.empty()) outline.output.assign(output.begin() + 1, output.end());
  return outline;
}

Tree module_job(const ModuleOutline& module, const std::string& file, Head head,
                JobComments& comments) {
  comments["networks.model.file"] =
      "Training starts from the weights in this file. A run keeps its own copy.";
  comments["optimizer.lr"] =
      "This suits a module that starts from random weights. For pretrained ones, take about 1e-4.";
  if (module.returns_loss) {
    comments["task.average"] =
        "A loss with noise in it gains from a moving average of the weights.";
    comments["optimizer.weight_decay"] =
        "Decay would also pull on a physical constant or a temperature.";
  }
  comments["task.sequence_length"] = "The module was exported with this length.";
  return Tree::table({{"data", Tree::table()},
                      {"task", task_for_module(module, head)},
                      {"networks", Tree::table({{"model", Tree::table({{"file", file}})}})},
                      {"optimizer", optimizer_for_module(module)},
                      {"train", training_for_module(module)}});
}

void tune_with_lora(const ModuleOutline& module, int64_t rank, Tree& job, JobComments& comments) {
  Tree& network = *job.find("networks")->find("model");
  network.merge(Tree::table({{"frozen", true}, {"lora", rank}}));
  comments["networks.model.lora"] = "Each linear layer learns through adapters of this rank.";
  comments.erase("optimizer.lr");
  job.find("optimizer")->merge(Tree::table({{"lr", 3e-4}, {"weight_decay", 0}}));
  const Head head = head_of_job(job);
  if (head == Head::none || module.gives_map() || module.head.empty()) return;
  network.set("modules", Tree::list())
      .push(Tree::table(
          {{"name", module.head}, {"frozen", false}, {"lora", false}, {"lr_scale", 10}}));
  comments["networks.model.modules"] = "The head is usually new, so it learns in full.";
}

void fit_module_batch(const ModuleOutline& module, int64_t rows, int64_t usual, Tree& job,
                      JobComments& comments) {
  Tree& train = *job.find("train");
  const auto most = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::max(rows / 8, std::min<int64_t>(rows, 8))));
  const int64_t batch = std::min(train.at("batch").integer(), most);
  const int64_t least = module.trains_batch_norm ? std::min(batch, least_batch_norm_samples) : 1;
  const Range allowed = module.micro_batches;
  const int64_t micro_batch =
      std::clamp(std::clamp(usual, least, batch), allowed.begin, allowed.end - 1);
  train.set("batch", std::max<int64_t>(batch / micro_batch, 1) * micro_batch);
  train.set("micro_batch", micro_batch);
  if (module.returns_loss) {
    comments["train.micro_batch"] =
        "forward() sees this many samples at a time. That matters to a loss which compares samples "
        "with each other.";
  }
  if (allowed.size() > 1) return;
  comments["train.micro_batch"] =
      "The export has fixed this size. A file from convoy.save_module takes any.";
  if (micro_batch >= least) return;
  log_warning(
      "the export has fixed the micro-batch at {}, from which batch norm learns badly; save the "
      "module with convoy.save_module, or export it with an example of {} samples or more",
      micro_batch, least_batch_norm_samples);
}

}  // namespace convoy
