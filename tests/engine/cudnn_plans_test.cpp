// The real cuDNN plans for described devices. Nothing runs, and no driver is needed.
#include <algorithm>
#include <map>

#include "conv_plan.h"
#include "convoy/model/model.h"
#include "simulator/library/profiles.h"
#include "support/catch.h"

using namespace convoy;

namespace {

using Convolutions = std::map<std::pair<ConvPass, ConvShape>, ConvCommand>;

void add_convolutions(JobSpec job, Convolutions& found) {
  const TensorType words{{128}, DType::i32};
  const std::map<std::string, DataShape> data_by_file{
      {"cifar10.h5", {{32, 32, 3}}},
      {"coco.h5", {.image = {64, 64, 3}, .extra = words}},
      {"fashion.h5", {{28, 28, 1}}},
      {"imagenet.h5", {{256, 256, 3}}},
      {"imbalanced.h5", {{28, 28, 1}}},
      {"masks.h5", {.image = {28, 28, 1}, .extra = {{28, 28, 1}, DType::u16}}},
      {"measures.h5", {.image = {28, 28, 1}, .extra = {{2}}}},
      {"modelnet10.h5", {{30, 30, 30, 1}}},
      {"photos.h5", {{64, 64, 3}}},
      {"tags.h5", {.image = {28, 28, 1}, .extra = {{4}}}}};
  if (job.task.type == "language_model") return;
  const SourceSpec& source = job.data.train;
  job.fix_schedule_steps(1);
  const DataShape data = source.parts.empty() ? DataShape{source.synthetic}
                                              : data_by_file.at(source.parts[0].file.filename());
  const Graph graph = build_model(job, data).graph;
  for (const Program* program : graph.programs()) {
    for (const Command& command : measure_commands(*program, cuda_model())) {
      if (const auto* conv = std::get_if<ConvCommand>(&command))
        found[{conv->pass, conv->shape}] = *conv;
    }
  }
}

Convolutions shipped_convolutions(const std::string& precision) {
  Convolutions convolutions;
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(CONVOY_SOURCE_DIR "/jobs")) {
    if (file.path().extension() != ".toml") continue;
    add_convolutions(load_job(file.path(), {{"train.precision", precision, "--set"}}),
                     convolutions);
  }
  return convolutions;
}

cuda::Descriptor profile_of(int architecture) {
  const std::string json = simulator::device_profile_json(architecture);
  cuda::Descriptor profile(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  profile.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json),
              json.data());
  profile.finalise("reading a profile");
  return profile;
}

/// As the finished plan itself reports them.
std::vector<cudnnBackendNumericalNote_t> notes_of(const cuda::ConvPlan& plan) {
  const cuda::Descriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  const cuda::Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t into = config.get();
  plan.plan().read(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                   &into);
  into = engine.get();
  config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &into);
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                           std::ssize(notes), notes.data()));
  return notes;
}

/// Returns how many of them use tensor cores.
int64_t check_plans(const Convolutions& convolutions, int architecture, bool tf32) {
  const cuda::Descriptor profile = profile_of(architecture);
  int64_t on_tensor_cores = 0;
  for (const auto& entry : convolutions) {
    const ConvCommand& command = entry.second;
    INFO("sm_" << architecture << ": " << cuda::describe(command));
    const cuda::ConvPlan plan(command, {.profile = &profile, .tf32 = tf32});
    CHECK(plan.plan().read_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) <=
          command.workspace_bytes);
    const auto notes = notes_of(plan);
    CHECK(std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) == 0);
    CHECK(std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) == 0);
    on_tensor_cores += std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  }
  return on_tensor_cores;
}

}  // namespace

TEST_CASE("every convolution of every shipped job has a deterministic plan within its grant") {
  const Convolutions convolutions = shipped_convolutions("fp32");
  CHECK(convolutions.size() > 40);
  for (const int architecture : {75, 80, 90})
    CHECK(check_plans(convolutions, architecture, false) == 0);
  CHECK(check_plans(convolutions, 90, true) > 0);
}

TEST_CASE("and in mixed precision, where tensor cores take them") {
  for (const auto& setting : {std::pair("fp16", 75), {"fp16", 90}, {"bf16", 80}, {"bf16", 90}}) {
    const Convolutions convolutions = shipped_convolutions(setting.first);
    CHECK(check_plans(convolutions, setting.second, false) > std::ssize(convolutions) / 2);
  }
}

TEST_CASE("so do volumes, groups and large images") {
  const WindowAxis same{32, 32, 3, 1, 1, 1};
  const WindowAxis stem{224, 112, 7, 2, 3, 1};
  const WindowAxis dilated{33, 17, 3, 2, 2, 2};
  const WindowAxis large{90, 86, 5, 1, 0, 1};
  Convolutions convolutions;
  for (const ConvShape& shape :
       {ConvShape{8, 32, 64, 1, {same, same, same}}, ConvShape{1, 1, 150, 1, {large, large, large}},
        ConvShape{256, 3, 64, 1, {stem, stem}}, ConvShape{16, 48, 48, 48, {same, same}},
        ConvShape{16, 30, 21, 3, {dilated, dilated}}}) {
    for (const ConvPass pass :
         {ConvPass::forward, ConvPass::data_gradient, ConvPass::weight_gradient}) {
      convolutions[{pass, shape}] = {
          .pass = pass,
          .shape = shape,
          .workspace_bytes = cuda_model().conv_workspace_bytes(pass, shape)};
    }
  }
  for (const int architecture : {75, 80, 90})
    CHECK(check_plans(convolutions, architecture, false) == 0);
}
