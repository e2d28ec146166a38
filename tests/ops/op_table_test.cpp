// Runs every row of tests/fixtures/op_cases.toml through every kind of check.
#include <algorithm>
#include <set>

#include "convoy/engine/cpu.h"
#include "convoy/graph/backward.h"
#include "convoy/job/section.h"
#include "convoy/kernels/all.h"
#include "convoy/model/images.h"
#include "convoy/model/network.h"
#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"
#include "convoy/ops/update_rules.h"
#include "convoy/weights/safetensors.h"
#include "support/catch.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

// As in tools/python/op_fixtures.py.
constexpr uint64_t seed = 7;
constexpr kernels::SlotInfo slot{.step = 5, .first_sample = 32};

Tree op_cases() {
  const Path path = CONVOY_SOURCE_DIR "/tests/fixtures/op_cases.toml";
  return parse_toml(read_file(path), path);
}

template <class T>
std::vector<T> converted(const std::vector<float>& values) {
  return {values.begin(), values.end()};
}

/// One row of the table, built. Values go by their names in the fixture file.
class OpCase {
 public:
  OpCase(std::string name, Tree table)
      : name_(std::move(name)),
        table_(std::move(table)),
        keys_(table_, name_),
        builder_(graph_, keys_.flag("eval", false) ? Mode::eval : Mode::train, seed) {
    keys_.allow({"input", "layers", "eval", "fused", "loss", "images", "tokens", "op"});
    builder_.use.optimizer = ops::sgd({});  // A parameter without one counts as frozen.
    if (keys_.has("images")) {
      add_images(keys_.section("images"));
    } else {
      add_layers();
    }
  }

  Program& program() { return builder_.program(); }

  /// Rounds x and dy first, so that every op that can take 16-bit floats does.
  void mix_precision(DType half_type) {
    std::vector<Node> nodes = program().take_nodes();
    for (const char* name : {"x", "dy"}) {
      if (!inputs.contains(name) || program().type(inputs[name]).dtype != DType::f32) continue;
      const ValueId rounded = program().apply(ops::cast(half_type), {inputs[name]});
      for (Node& node : nodes) std::ranges::replace(node.inputs, inputs[name], rounded);
    }
    for (Node& node : nodes) program().append(std::move(node));
    for (const auto& [name, value] : outputs) program().output(name, value);
    ops::mix_precision(program(), half_type);
  }

  std::vector<float> expected(const std::string& value) const {
    static const SafetensorsReader file(CONVOY_SOURCE_DIR "/tests/fixtures/op_cases.safetensors");
    const std::string key = fmt::format("{}/{}", name_, value);
    if (!file.entries().contains(key)) FAIL(key << " has no fixture; run tools/make-fixtures");
    std::vector<float> values(element_count(file.entries().at(key).shape));
    file.read(key, values);
    return values;
  }

  std::vector<Command> commands() {
    std::vector<Command> all;
    const std::vector<std::byte*> no_addresses;
    for (const Node& node : program().nodes()) {
      Lowering lowering(program(), node, cpu_model(), no_addresses, nullptr);
      node.op->lower(lowering);
      all.insert(all.end(), lowering.commands().begin(), lowering.commands().end());
    }
    return all;
  }

  GuardedRun run(std::unique_ptr<Engine> engine = engine_under_test()) {
    GuardedRun result(program(), std::move(engine));
    result.set(builder_.slot_info(), std::vector{slot});
    for (const auto& [name, value] : inputs) {
      const DType type = program().type(value).dtype;
      if (type == DType::f32) result.set(value, expected(name));
      if (type == DType::i32) result.set(value, converted<int32_t>(expected(name)));
      if (type == DType::u8) result.set(value, converted<uint8_t>(expected(name)));
      if (type == DType::u16) result.set(value, converted<uint16_t>(expected(name)));
    }
    result.run();
    return result;
  }

  std::map<std::string, ValueId> inputs;
  std::map<std::string, ValueId> outputs;

 private:
  void add_images(Section images) {
    const std::map<std::string, DType> types{
        {"uint8", DType::u8}, {"uint16", DType::u16}, {"float32", DType::f32}};
    const Shape shape = keys_.integers("input", any_count);
    JobSpec job;
    job.train.micro_batch = shape[0];
    job.data.mean = images.reals("mean", not_negative, {});
    job.data.std = images.reals("std", not_negative, {});
    job.data.augment.crop_padding = images.integer("crop_padding", any_count, 0);
    job.data.augment.flip = images.flag("flip", false);
    job.resolved = Tree::table();
    job.resolved.set("data", Tree::table()).set("augment", images.table());
    builder_.slot_info();
    const DataShape data{{shape.begin() + 1, shape.end()}, types.at(images.text("type"))};
    outputs["y"] = convoy::add_images(builder_, job, data);
    inputs["x"] = program().nodes().front().inputs.front();
  }

  ValueId given(const std::string& name, const TensorType& type) {
    return inputs[name] = program().feed(Feed::images, type);
  }

  ValueId add_tiles(ValueId x, int64_t size) {
    const int64_t classes = builder_.type(x).columns();
    ValueIds tiles;
    for (int64_t first = 0; first < classes; first += size) {
      tiles.push_back(builder_.apply(ops::slice(1, {first, std::min(first + size, classes)}), {x}));
    }
    return builder_.apply(ops::join_tiles(), tiles);
  }

  ValueId add_loss(Section loss, ValueId x) {
    using Kind = ops::PointLossKind;
    const std::map<std::string, Kind> kinds{{"absolute", Kind::absolute},  {"square", Kind::square},
                                            {"logistic", Kind::logistic},  {"hinge", Kind::hinge},
                                            {"linear", Kind::linear},      {"spread", Kind::spread},
                                            {"agreement", Kind::agreement}};
    loss.allow({"kind", "weights", "label_smoothing", "target", "tile"});
    const TensorType type = builder_.type(x);
    const bool is_pointwise = loss.has("kind");
    const Shape rows(type.shape.begin(),
                     is_pointwise ? type.shape.begin() + 1 : type.shape.end() - 1);
    ValueIds operands{x, given("labels", {rows, DType::i32})};
    if (is_pointwise && !loss.has("target")) operands.push_back(given("targets", type));
    if (loss.flag("weights", false)) operands.push_back(given("weights", {{type.columns()}}));
    if (is_pointwise) {
      const auto target = static_cast<float>(loss.real("target", {-1, 1}, 0));
      return builder_.apply(ops::point_loss(kinds.at(loss.text("kind")), 0.25F, target), operands);
    }
    const auto smoothing = static_cast<float>(loss.real("label_smoothing", unit_range, 0));
    if (loss.has("tile")) operands[0] = add_tiles(x, loss.integer("tile", positive_count));
    const ValueIds scores = program().apply_all(ops::cross_entropy(smoothing), operands);
    ops::fuse_softmax_tiles(program());
    outputs["correct"] = scores[ops::CrossEntropyOutput::correct];
    outputs["weight"] = scores[ops::CrossEntropyOutput::weight];
    return scores[0];
  }

  /// As OPS in tools/python/op_fixtures.py.
  ValueId add_op(const std::string& op, ValueId x) {
    Builder& b = builder_;
    const Shape shape = b.type(x).shape;
    if (op == "arithmetic") {
      const ValueId sum = b.apply(ops::weighted_sum(0.25F, -0.5F), {x, b.apply(ops::tanh(), {x})});
      return b.apply(ops::multiply(), {b.apply(ops::exp(), {sum}), b.apply(ops::scale(3), {x})});
    }
    if (op == "unit_clamp") return b.apply(ops::unit_clamp(), {x});
    if (op == "slice_and_pad") {
      return b.apply(ops::pad(1, {2, 2 + shape[1]}, 9), {b.apply(ops::slice(2, {1, 3}), {x})});
    }
    if (op == "spread") return b.apply(ops::broadcast({3, 2}), {x});
    if (op == "mean_of_words") {
      const ValueId mean = b.apply(ops::global_average_pool(), {x});
      return b.apply(ops::discount_padding(), {mean, inputs.at("x")});
    }
    if (op == "normal_noise") {
      return b.apply(ops::normal_noise(shape, b.random_key("noise")), {b.slot_info()});
    }
    if (op == "one_hot_of_field") {
      const ValueId rows = given("rows", {{shape[0], 7}, DType::u8});
      const ValueId stored = b.apply(ops::field(3, {1}, DType::f32), {rows});
      return b.apply(ops::one_hot(shape[1]), {b.apply(ops::to_labels(), {stored})});
    }
    REQUIRE(op == "keep_state");
    const ValueId own = b.apply(ops::recall_state(3, 4), {x, b.slot_info()});
    return b.apply(ops::place_state(shape[0]), {own, b.slot_info()});
  }

  void add_layers() {
    builder_.slot_info();
    const Shape shape = keys_.integers("input", any_count);
    graph_.micro_batch = shape[0];
    ValueId y =
        keys_.has("tokens") ? given("x", {shape, DType::i32}) : builder_.parameter("x", shape, {});
    if (keys_.has("layers")) {
      Tree no_blocks = Tree::table();
      NetworkSpec network = read_network(keys_, no_blocks);
      y = add_network(builder_, network, y, {.vocabulary = keys_.integer("tokens", any_count, 0)})
              .value;
    }
    if (keys_.has("op")) y = add_op(keys_.text("op"), y);
    if (keys_.has("fused")) {
      ops::fuse(program());
      CHECK(std::ssize(program().nodes()) == keys_.integer("fused", any_count));
    }
    if (keys_.has("loss")) y = add_loss(keys_.section("loss"), y);
    outputs["y"] = y;

    for (ValueId id = 0; id < std::ssize(program().values()); ++id) {
      const Value& value = program().values()[id];
      if (value.source == Value::Source::variable) inputs[graph_.variables[value.index].name] = id;
    }
    if (!builder_.is_training()) return;
    inputs["dy"] = program().feed(Feed::images, TensorType(program().type(y)));
    builder_.add_gradients(y, inputs["dy"]);
    for (const Contribution& gradient : program().contributions()) {
      const Variable& variable = graph_.variables[gradient.variable];
      if (variable.role == Variable::Role::parameter)
        outputs[variable.name + ".grad"] = gradient.value;
    }
  }

  std::string name_;
  Tree table_;
  Section keys_;
  Graph graph_;
  Builder builder_;
};

template <class Check>
void for_each_case(Check check) {
  const Tree cases = op_cases();
  for (const std::string& name : cases.keys()) {
    INFO("case " << name);
    OpCase op(name, cases.at(name));
    check(op);
  }
}

/// In fp32, and then in each 16-bit type.
template <class Check>
void for_each_case_and_precision(Check check) {
  for (const DType type : {DType::f32, DType::bf16, DType::f16}) {
    INFO(name_of(type));
    for_each_case([&](OpCase& op) {
      if (is_half(type)) op.mix_precision(type);
      check(op);
    });
  }
}

/// The slope of sum(y * dy) along one element of an input.
float central_difference(OpCase& op, GuardedRun& run, const std::string& input, size_t element) {
  constexpr float step = 1.0F / 512;
  const std::vector<float> dy = op.expected("dy");
  double rise = 0;
  for (const float sign : {1.0F, -1.0F}) {
    std::vector<float> moved = op.expected(input);
    moved[element] += sign * step;
    run.set(op.inputs.at(input), moved);
    run.run();
    const std::vector<float> y = run.get(op.outputs.at("y"));
    for (size_t i = 0; i < y.size(); ++i) rise += double{sign} * y[i] * dy[i];
  }
  run.set(op.inputs.at(input), op.expected(input));
  return static_cast<float>(rise / (2 * step));
}

template <class... Kernels>
std::multiset<std::string> names_of(kernels::KernelList<Kernels...> /*list*/) {
  return {Kernels::name...};
}

}  // namespace

TEST_CASE("ops match PyTorch, and write nothing but their outputs") {
  for_each_case([](OpCase& op) {
    GuardedRun run = op.run();
    for (const auto& [name, value] : op.outputs) {
      INFO("value " << name);
      CHECK(relative_error(run.get(value), op.expected(name)) < 3e-6);
    }
    for (const auto& [name, value] : op.inputs) {
      if (op.program().type(value).dtype == DType::f32)
        CHECK(same_bits(run.get(value), op.expected(name)));
    }
    CHECK(run.guards_intact());
  });
}

// Rounding can change which element wins a pool, so the self-test checks gradients, on exact
// inputs.
TEST_CASE("in mixed precision they are near PyTorch") {
  for (const DType type : {DType::bf16, DType::f16}) {
    for_each_case([&](OpCase& op) {
      op.mix_precision(type);
      GuardedRun run = op.run();
      INFO(name_of(type));
      const double error = relative_error(run.get(op.outputs.at("y")), op.expected("y"));
      CHECK(error < (type == DType::bf16 ? 0x1p-5 : 0x1p-8));
      CHECK(run.guards_intact());
    });
  }
}

TEST_CASE("gradients match finite differences") {
  int tensors = 0;
  for_each_case([&](OpCase& op) {
    GuardedRun run = op.run();
    for (const auto& input : op.inputs) {
      const std::string& name = input.first;
      if (!op.outputs.contains(name + ".grad")) continue;
      INFO("input " << name);
      run.run();
      const std::vector<float> gradient = run.get(op.outputs.at(name + ".grad"));
      std::vector<float> numeric = gradient;
      for (size_t i = 0; i < gradient.size(); i += 1 + gradient.size() / 97) {
        numeric[i] = central_difference(op, run, name, i);
      }
      CHECK(relative_error(gradient, numeric) < 2e-3);
      ++tensors;
    }
  });
  CHECK(tensors > 60);
}

TEST_CASE("instruction sets, threads and engines never change a kernel's bits") {
  for_each_case_and_precision([](OpCase& op) {
    // Each engine has its own library for convolutions and matrix products.
    if (on_gpu() && !std::ranges::all_of(op.commands(), kernel_name)) return;
    GuardedRun reference = op.run();
    for (const std::string& instruction_set : cpu_instruction_sets()) {
      GuardedRun other = op.run(make_cpu_engine(3, instruction_set));
      for (const auto& [name, value] : op.outputs) {
        INFO(name << " on " << instruction_set);
        CHECK(same_bits(other.get(value), reference.get(value)));
      }
      CHECK(other.guards_intact());
    }
  });
}

TEST_CASE("the table reaches every kernel") {
  std::multiset<std::string> unreached = names_of(kernels::AllKernels());
  CHECK(std::set(unreached.begin(), unreached.end()).size() == unreached.size());
  // The ten steps beside PyTorch, among the end-to-end tests, cover these.
  for (const std::string& name : names_of(kernels::UpdateKernels())) unreached.erase(name);
  unreached.erase(kernels::Fill::name);
  // The self-test has these.
  unreached.erase(kernels::AdjustLossScale::name);
  unreached.erase(kernels::Dequantise::name);

  for_each_case_and_precision([&](OpCase& op) {
    for (const Command& command : op.commands()) {
      if (const char* name = kernel_name(command)) unreached.erase(name);
    }
  });
  CHECK_THAT(join({unreached.begin(), unreached.end()}), Catch::Matchers::Equals(""));
}
