#include "convoy/session/new.h"
#include "commands.h"
#include "flags.h"

namespace convoy::cli {
namespace {

void run_new(const Arguments& arguments) {
  if (!arguments.has_operand())
    throw InputError("convoy new takes a template: {}", join(template_names()));
  require_template(arguments.operand());  // A wrong name comes before a missing flag.
  const NewResult result = new_job({.template_name = arguments.operand(),
                                    .data = arguments.text("data"),
                                    .arrays = location_in(arguments, "", ""),
                                    .task = arguments.text_or("task"),
                                    .model = arguments.text_or("model"),
                                    .init = arguments.text_or("init"),
                                    .lora_rank = arguments.integer("lora", 1, 1'000'000, 0),
                                    .output = arguments.text_or("output"),
                                    .force = arguments.has("force"),
                                    .device = arguments.text_or("device"),
                                    .gpu_type = arguments.text_or("gpu-type"),
                                    .gpu_memory = arguments.text_or("gpu-memory"),
                                    .ranks = arguments.integer("ranks", 1, 1'000'000, 0),
                                    .site = arguments.text_or("site")});
  if (!result.file) return arguments.print(to_tree(result), result.job);
  const std::string gpus =
      result.most_ranks ? fmt::format(" for at most {}", count_of(*result.most_ranks, "GPU")) : "";
  arguments.print(to_tree(result),
                  fmt::format("wrote {}{}, with {} parameters; next: {}\n", *result.file, gpus,
                              result.parameters, shell_line({"convoy", "plan", *result.file})));
}

}  // namespace

Command new_command() {
  return {.name = "new",
          .operand = "TEMPLATE",
          .summary = "Write a job file that is fitted to a dataset",
          .example = "convoy new resnet18 --data photos.h5 -o photos.toml",
          .options = with_array_options(
              {{"data", "FILE[:SPLIT]", "the dataset, and if need be the split to train on"},
               {"output,o", "FILE", "the job file to write (default: standard output)"},
               {"task", "NAME", "classify, multi-label, regress or segment (default: by the data)"},
               {"model", "FILE", "with the template module, the .pt2 file of a PyTorch module"},
               {"init", "WEIGHTS",
                "to fine-tune: a Hugging Face folder, safetensors, a checkpoint or a run"},
               {"lora", "RANK", "with pretrained or module, train only adapters of this rank"},
               {"device", "NAME", "cpu or cuda (default: the site's, or this machine's)"},
               {"gpu-type", "NAME", "the kind of GPU, such as a100"},
               {"gpu-memory", "SIZE", "memory of each GPU"},
               {"ranks", "N", "how many ranks will train it (default on GPUs: one node's)"},
               {"site", "SITE", "the cluster's profile: a file, or slurm, pbspro or torque"},
               {"force", "", "replace an existing output"}}),
          .run = run_new,
          .operand_choices = template_names()};
}

}  // namespace convoy::cli
