// The real cuDNN plans for described devices. Nothing runs, and no driver is needed.
#include <algorithm>
#include <map>
#include <random>

#include "conv_plan.h"
#include "convoy/model/model.h"
#include "support/catch.h"
#include "support/convolution.h"

using namespace convoy;

namespace {

using Convolutions = std::map<std::tuple<ConvPass, ConvShape, int64_t>, ConvCommand>;

void add_convolutions(const Program& program, Convolutions& found) {
  for (const Command& command : measure_commands(program, cuda_model())) {
    if (const auto* conv = std::get_if<ConvCommand>(&command)) {
      found[{conv->pass, conv->shape, conv->alignment}] = *conv;
    }
  }
}

void add_convolutions(JobSpec job, Convolutions& found) {
  const TensorType words{{128}, DType::i32};
  const std::map<std::string, DataShape> data_by_file{
      {"cifar10.h5", {{32, 32, 3}}},
      {"coco.h5", {.image = {64, 64, 3}, .extra = words}},
      {"fashion.h5", {{28, 28, 1}}},
      {"imagenet.h5", {{256, 256, 3}}},
      {"imbalanced.h5", {{28, 28, 1}}},
      {"masks.h5", {{28, 28, 1}}},
      {"measures.h5", {.image = {28, 28, 1}, .extra = {{2}}}},
      {"modelnet10.h5", {{30, 30, 30, 1}}},
      {"photos.h5", {{64, 64, 3}}},
      {"signals.h5", {.image = {128, 3}, .pixels = DType::f32, .extra = {{1}}}},
      {"table.h5", {.image = {12}, .pixels = DType::f32, .extra = {{1}}}},
      {"tags.h5", {.image = {28, 28, 1}, .extra = {{4}}}}};
  if (job.task.reads_text()) return;
  const SourceSpec& source = job.data.train;
  job.fix_schedule_steps(1);
  DataShape data = source.parts.empty() ? DataShape{source.synthetic}
                                        : data_by_file.at(source.parts[0].file.filename());
  if (job.task.content.kind == RowContent::Kind::mask) {
    data.extra = {data.image, DType::u16};
    data.extra.shape.back() = 1;
  }
  const Graph graph = build_model(job, data).graph;
  for (const Program* program : graph.programs()) add_convolutions(*program, found);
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

/// As the finished plan itself reports it.
struct PlannedEngine {
  explicit PlannedEngine(const cuda::ConvPlan& plan) {
    const cuda::Descriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const cuda::Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t into = config.get();
    plan.plan().read(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                     &into);
    into = engine.get();
    config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &into);
    number = engine.read_integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    notes.resize(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    notes.resize(engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                             std::ssize(notes), notes.data()));
  }

  bool has(cudnnBackendNumericalNote_t note) const { return std::ranges::count(notes, note) > 0; }

  int64_t number = 0;
  std::vector<cudnnBackendNumericalNote_t> notes;
};

struct Tally {
  int64_t all = 0;
  int64_t on_tensor_cores = 0;
  int64_t first_choices = 0;
};

/// Each must have a deterministic plan within its grant that is not the last resort, and none may
/// leave the tensor cores for want of workspace.
void check_plans(const Convolutions& convolutions, int architecture, bool tf32, Tally& tally) {
  const cuda::Descriptor card = cuda::describe_card(architecture);
  for (const auto& entry : convolutions) {
    const ConvCommand& command = entry.second;
    if (has_own_gpu_kernel(command.shape, tf32)) continue;
    INFO("sm_" << architecture << (tf32 ? ", tf32: " : ": ") << cuda::describe(command)
               << ", dilation " << command.shape.axes[0].dilation);
    const cuda::ConvPlan plan(command, {.profile = &card, .tf32 = tf32});
    const PlannedEngine engine(plan);
    INFO("granted " << command.workspace_bytes << ", wanted " << plan.choice().wanted_bytes);
    CHECK(plan.plan().read_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) <=
          command.workspace_bytes);
    CHECK((engine.number != 0 || command.shape.groups > 1));
    CHECK_FALSE(plan.choice().has_lost_tensor_cores());
    CHECK_FALSE(engine.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
    CHECK_FALSE(engine.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
    CHECK_FALSE(
        (engine.has(CUDNN_NUMERICAL_NOTE_WINOGRAD) || engine.has(CUDNN_NUMERICAL_NOTE_FFT)));
    ++tally.all;
    tally.on_tensor_cores += engine.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ? 1 : 0;
    tally.first_choices += plan.choice().is_first() ? 1 : 0;
  }
}

/// On sm_80 and sm_90. `collect` gives the convolutions in a precision. Returns the share of first
/// choices.
double check_each_precision(const std::function<Convolutions(const std::string&)>& collect) {
  Tally strict;
  Tally others;
  for (const std::string precision : {"fp32", "bf16", "fp16"}) {
    const Convolutions convolutions = collect(precision);
    for (const int architecture : {80, 90}) {
      if (precision == "fp32") check_plans(convolutions, architecture, false, strict);
      check_plans(convolutions, architecture, precision == "fp32", others);
    }
  }
  CHECK(strict.on_tensor_cores == 0);
  CHECK(others.on_tensor_cores > others.all / 2);
  const int64_t all = strict.all + others.all;
  const int64_t first = strict.first_choices + others.first_choices;
  WARN(first << " of " << all << " convolutions get cuDNN's first choice");
  return static_cast<double>(first) / static_cast<double>(all);
}

Convolutions convolutions_of(const std::string& job_text, const std::string& precision,
                             const Shape& micro_batches) {
  Convolutions found;
  for (const int64_t size : micro_batches) {
    add_convolutions(load_job_text(job_text, "job.toml",
                                   {{"train.precision", precision, "--set"},
                                    {"train.batch", fmt::to_string(size), "--set"},
                                    {"train.micro_batch", fmt::to_string(size), "--set"}}),
                     found);
  }
  return found;
}

/// Two 3x3 convolutions at each of the widths, pooling between them, and transposed convolutions on
/// the way back.
std::string unet_job(const Shape& image, const Shape& widths, int64_t classes) {
  const auto twice = [](int64_t channels, const std::string& name) {
    const std::string conv =
        fmt::format("{{type='conv', kernel=3, padding=1, channels={}", channels);
    return fmt::format("{}}}, {{type='relu'}}, {}, name='{}'}}, ", conv, conv, name);
  };
  std::string layers = twice(widths[0], "down0");
  for (size_t i = 1; i < widths.size(); ++i) {
    layers += fmt::format("{{type='max_pool', kernel=2}}, {}",
                          twice(widths[i], fmt::format("down{}", i)));
  }
  for (size_t i = widths.size() - 1; i-- > 0;) {
    layers += fmt::format(
        "{{type='conv_transpose', kernel=2, stride=2, channels={}, name='up{}'}}, {{type='concat', "
        "from=['down{}', 'up{}']}}, {}",
        widths[i], i, i, i, twice(widths[i], fmt::format("out{}", i)));
  }
  return fmt::format(
      "data.train = {{synthetic=[{}], samples=8, classes={}}}\n"
      "task.type = 'segment'\n"
      "networks.model.layers = [{}{{type='conv', kernel=1, channels={}}}]\n"
      "optimizer = {{type='sgd', lr=0.1}}\n"
      "train = {{steps=1, batch=1}}\n",
      replace_all(format_shape(image), "x", ","), classes, layers, classes);
}

/// One convolution, whose window is the same along each axis.
struct Layer {
  Shape input;  ///< With the batch and the channels.
  int64_t channels;
  int64_t kernel;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
};

/// All three passes of each.
Convolutions convolutions_of(const std::vector<Layer>& layers, const std::string& precision) {
  Program program;
  for (const Layer& layer : layers) {
    Shape filter(layer.input.size(), layer.kernel);
    filter.front() = layer.channels;
    filter.back() = layer.input.back() / layer.groups;
    const ValueIds results =
        add_convolution(program, layer.input, filter, layer.stride, layer.padding, layer.dilation);
    for (const ValueId result : results) program.output(fmt::to_string(result), result);
  }
  if (precision != "fp32")
    ops::mix_precision(program, precision == "bf16" ? DType::bf16 : DType::f16);
  Convolutions found;
  add_convolutions(program, found);
  return found;
}

/// Of up to 2^30 elements.
Layer random_layer(std::mt19937& random) {
  const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
  const Shape widths{1, 2, 3, 4, 5, 8, 16, 21, 32, 33, 48, 64, 100, 128, 150, 256, 320, 512, 1024};
  const std::vector<Shape> windows{{1, 1, 0}, {1, 2, 0}, {2, 2, 0}, {3, 1, 1}, {3, 1, 0},
                                   {3, 2, 1}, {4, 2, 1}, {5, 1, 2}, {7, 2, 3}};
  while (true) {
    const bool is_volume = random() % 3 == 0;
    Shape input(is_volume ? 5 : 4, pick(is_volume ? Shape{8, 16, 30, 45, 64, 101, 128, 160}
                                                  : Shape{7, 14, 33, 56, 101, 224, 572, 1025}));
    input.front() = pick(Shape{1, 2, 3, 4, 7, 8, 16, 32, 50, 64, 128, 256});
    input.back() = pick(widths);
    const Shape window = pick(windows);
    Layer layer{input, pick(widths), window[0], window[1], window[2]};
    const int64_t positions = element_count(input) / input.back();
    const bool is_small = positions * std::max(input.back(), layer.channels) <= 1 << 30;
    if (is_small && !(is_volume && layer.kernel > 5)) return layer;
  }
}

}  // namespace

TEST_CASE("every convolution of every shipped job has a fast, deterministic plan") {
  CHECK(check_each_precision(shipped_convolutions) > 0.97);
  Tally turing;
  for (const char* precision : {"fp32", "fp16"}) {
    check_plans(shipped_convolutions(precision), 75, false, turing);
  }
  CHECK(turing.on_tensor_cores > turing.all / 4);
}

TEST_CASE("so has ResNet-50 at micro-batches from 32 to 512") {
  const std::string job = read_file(CONVOY_SOURCE_DIR "/jobs/resnet50.toml", 1 << 20);
  CHECK(check_each_precision([&](const std::string& precision) {
          return convolutions_of(job, precision, {32, 64, 100, 128, 256, 512});
        }) > 0.97);

  // The sizes that matter most for speed pay for no split.
  for (const auto& entry : convolutions_of(job, "bf16", {256}))
    CHECK(entry.second.shape.batch == 256);
}

TEST_CASE("so have U-Nets for images and for volumes at micro-batches from 1 to 8") {
  for (const std::string& job : {unet_job({512, 512, 3}, {64, 128, 256, 512, 1024}, 2),
                                 unet_job({128, 128, 128, 1}, {32, 64, 128, 256, 320}, 3)}) {
    CHECK(check_each_precision([&](const std::string& precision) {
            return convolutions_of(job, precision, {1, 2, 3, 4, 5, 6, 7, 8});
          }) > 0.97);
  }
}

TEST_CASE("so have odd sizes, few channels, large filters, dilation and groups") {
  const std::vector<Layer> layers{
      {{7, 1001, 1001, 3}, 64, 3, 1, 1},      {{3, 101, 101, 101, 33}, 21, 3, 1, 1},
      {{2, 256, 256, 256, 1}, 16, 2, 2},      {{8, 90, 90, 90, 1}, 150, 5},
      {{5, 2048, 2048, 16}, 1, 3, 1, 1},      {{64, 4, 4, 512}, 1, 4},
      {{32, 2, 2, 256}, 512, 3, 2, 1},        {{32, 32, 32, 512}, 512, 7, 1, 3},
      {{64, 224, 224, 3}, 768, 16, 16},       {{16, 33, 33, 2048}, 256, 3, 1, 12, 12},
      {{16, 32, 32, 48}, 48, 3, 1, 1, 1, 48}, {{16, 33, 33, 30}, 21, 3, 2, 2, 2, 3}};
  check_each_precision(
      [&](const std::string& precision) { return convolutions_of(layers, precision); });
}

TEST_CASE("a grant that is too small shows in the choice") {
  const cuda::Descriptor card = cuda::describe_card(80);
  const WindowAxis axis{56, 56, 3, 1, 1, 1};
  const ConvCommand command{.pass = ConvPass::data_gradient,
                            .shape = {256, 64, 64, 1, {axis, axis}},
                            .workspace_bytes = 1 << 20};
  const cuda::ConvPlan plan(command, {.profile = &card, .tf32 = true});
  CHECK(plan.choice().has_lost_tensor_cores());
  CHECK(plan.choice().wanted_bytes > byte_count(command.shape.y(), DType::f32));
  CHECK(plan.choice().is_last_resort == (PlannedEngine(plan).number == 0));
}

// Run it by its tag after changing the grants, or to judge another cuDNN.
TEST_CASE("so have a thousand random layers", "[.sweep]") {
  std::mt19937 random(2);
  std::vector<Layer> layers(1000);
  for (Layer& layer : layers) layer = random_layer(random);
  check_each_precision(
      [&](const std::string& precision) { return convolutions_of(layers, precision); });
}
