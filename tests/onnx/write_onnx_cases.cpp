// write_onnx_cases FOLDER writes ONNX models without inputs: one for each row of the table of op
// cases and for each PyTorch module among the fixtures, and some for chains of views and for free
// batches. Beside each output NAME they have "expected NAME", which the CPU engine computed.
// cases.json lists each case with its file, or with why it has none.
#include <algorithm>
#include <numeric>
#include <random>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/engine/cpu.h"
#include "convoy/model/module_check.h"
#include "convoy/onnx/file.h"
#include "convoy/onnx/translate.h"
#include "convoy/ops/ops.h"
#include "convoy/selftest/cases.h"
#include "support/guarded_run.h"

namespace convoy {
namespace {

using selftest::CaseProgram;

template <class T>
onnx::Initializer initializer_of(const std::string& name, const Shape& shape,
                                 const std::vector<T>& values) {
  std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  return {name, std::is_integral_v<T> ? onnx::Type::i32 : onnx::Type::f32, shape,
          [bytes] { return bytes; }};
}

/// A model takes pixels from 0 to 1.
onnx::Initializer initializer_for(const CaseProgram::Given& input, const TensorType& type) {
  const std::vector<float>& values = input.elements;
  if (type.dtype == DType::i32) {
    return initializer_of(input.name, type.shape,
                          std::vector<int32_t>(values.begin(), values.end()));
  }
  const float white = type.dtype == DType::u8 ? UINT8_MAX : UINT16_MAX;
  return initializer_of(input.name, type.shape,
                        transformed(values, [&](float value) { return value / white; }));
}

ValueId result_of(const Program& program) {
  return std::ranges::find(program.outputs(), "y", &Output::name)->value;
}

void add_expected(onnx::Model& model, GuardedRun& run, const Program& program) {
  run.run();
  for (onnx::Port port : std::vector(model.graph.outputs)) {
    const ValueId value = std::ranges::find(program.outputs(), port.name, &Output::name)->value;
    const std::string stored = "stored " + port.name;
    port = {"expected " + port.name, port.type, program.type(value).shape};
    model.initializers.push_back(initializer_of(stored, port.shape, run.get(value)));
    model.initializers.back().type = port.type;
    model.graph.nodes.push_back({"Identity", {stored}, {port.name}});
    model.graph.outputs.push_back(port);
  }
}

void add_expected(onnx::Model& model, const CaseProgram& built) {
  GuardedRun run(built.program(), make_cpu_engine(1));
  for (const CaseProgram::Given& input : built.inputs()) {
    run.set(input.value, built.bytes_of(input));
  }
  add_expected(model, run, built.program());
}

/// The case's inputs become initializers, apart from the one named `free`.
onnx::Model model_of(const CaseProgram& built, const std::string& free = "") {
  Program program = built.program();
  onnx::Signature signature{.outputs = {{"y", result_of(program)}}};
  std::vector<Variable> variables;
  std::vector<onnx::Initializer> integers;
  for (const CaseProgram::Given& input : built.inputs()) {
    const TensorType type = program.type(input.value);
    if (input.name == free) {
      signature.inputs.push_back({input.name, input.value});
    } else if (type.dtype == DType::f32) {
      program.value(input.value) = {type, Value::Source::variable,
                                    static_cast<int32_t>(variables.size())};
      variables.push_back(
          {input.name, type.shape, Variable::Role::constant, [input](std::span<float> values) {
             std::ranges::copy(input.elements, values.begin());
           }});
    } else if (input.name != "slot_info") {
      signature.inputs.push_back({input.name, input.value});
      integers.push_back(initializer_for(input, type));
    }
  }
  onnx::Model model = onnx::translate(program, variables, signature);
  std::erase_if(model.graph.inputs, [&](const onnx::Port& port) { return port.name != free; });
  append(model.initializers, integers);
  return model;
}

Tree write_or_note(const std::string& name, const Path& file,
                   const std::function<onnx::Model()>& make) {
  try {
    // With no room for tensors in the model, the cases also try external data.
    onnx::write_model(make(), file, 0);
    return Tree::table({{"name", name}, {"file", file.string()}});
  } catch (const InputError& error) {
    return Tree::table({{"name", name}, {"refusal", error.what()}});
  }
}

Tree write_case(selftest::Case row, const Path& file) {
  row.fused_nodes = 0;
  const CaseProgram built(row);
  return write_or_note(row.name, file, [&] {
    onnx::Model model = model_of(built);
    add_expected(model, built);
    return model;
  });
}

std::vector<float> in_memory_order(const Variable& variable) {
  std::vector<float> given(element_count(variable.shape));
  if (variable.initialise) variable.initialise(given);
  const int64_t taps = variable.taps();
  const int64_t channels = variable.shape.back();
  std::vector<float> values(given.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t within = i % (taps * channels);
    values[i] = given[i - within + within % channels * taps + within / channels];
  }
  return values;
}

/// The module in evaluation mode, on its stored batch.
onnx::Model model_of_module(const Path& file) {
  const pt2::ArchivePtr archive = pt2::open_archive(file);
  const BatchGraph built = build_batch_graph(archive, *archive->stored_batch(), false);
  const Program& program = built.graph.eval;
  GuardedRun run(program, make_cpu_engine(1));
  for (ValueId id = 0; id < std::ssize(program.values()); ++id) {
    const Value& value = program.values()[id];
    if (value.source != Value::Source::variable) continue;
    run.set(id, in_memory_order(built.graph.variables[value.index]));
  }
  onnx::Signature signature;
  std::vector<onnx::Initializer> inputs;
  for (const auto& [field, tensor] : built.inputs) {
    const ValueId feed = program.find_feed(field.name);
    if (feed == no_value) continue;
    std::vector<float> values(program.type(feed).elements());
    archive->read(tensor, values);
    const auto give = [&, name = field.name](const auto& elements) {
      run.set(feed, elements);
      inputs.push_back(initializer_of(name, program.type(feed).shape, elements));
    };
    if (field.dtype == DType::i32) {
      give(std::vector<int32_t>(values.begin(), values.end()));
    } else {
      give(values);
    }
    signature.inputs.push_back({field.name, feed});
  }
  for (const Output& output : program.outputs()) {
    signature.outputs.push_back({output.name, output.value});
  }
  onnx::Model model = onnx::translate(program, built.graph.variables, signature);
  model.graph.inputs.clear();
  append(model.initializers, inputs);
  add_expected(model, run, program);
  return model;
}

/// Random permutations and reshapes, between which an op reads the tensor as it is then held.
selftest::Case chain_of_views(uint32_t seed) {
  const auto recipe = [seed](Builder& builder, const ValueIds& inputs) {
    std::mt19937 random(seed);
    ValueId x = inputs[0];
    for (int step = 0; step < 4; ++step) {
      ops::AxisList order(builder.type(x).shape.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random);
      x = builder.apply(ops::permute(order), {x});
      Shape shape{1};
      for (int64_t extent : builder.type(x).shape) {
        for (const int64_t factor : {2, 2, 3, 1}) {
          if (extent % factor != 0 || random() % 2 == 0) continue;
          shape.back() *= factor;
          extent /= factor;
          if (shape.size() < 4 && random() % 2 == 0) shape.push_back(1);
        }
        shape.back() *= extent;
        if (shape.size() < 5 && random() % 4 != 0) shape.push_back(1);
      }
      x = builder.apply(ops::reshape(shape), {x});
      x = builder.apply(ops::add(), {x, builder.apply(ops::amax({-1}, true), {x})});
    }
    return x;
  };
  return {fmt::format("chain of views {}", seed), {{.type = {{4, 6, 1, 10}}}}, recipe};
}

/// y = a[sample, 3] + b[sample, 3], by way of shapes that depend on the batch.
struct BatchCase {
  std::string name;
  float (*b_at)(int64_t element);
  int64_t only_batch = 0;

  CaseProgram for_batch(int64_t batch) const {
    std::vector<float> b(3 * batch);
    for (int64_t i = 0; i < 3 * batch; ++i) b[i] = b_at(i);
    const auto recipe = [batch](Builder& builder, const ValueIds& inputs) {
      ValueId x = builder.apply(ops::add(), inputs);
      x = builder.apply(ops::concat(0), {builder.apply(ops::fill({1, 3}, 0), {}), x});
      x = builder.apply(ops::reshape({3 * batch + 3}), {x});
      x = builder.apply(ops::slice(0, {3, 3 * batch + 3}), {x});
      return builder.apply(ops::reshape({batch, 3}), {x});
    };
    return CaseProgram(
        {name, {{.type = {{batch, 3}}}, {.type = {{batch, 3}}, .listed = b}}, recipe});
  }
};

/// The model is run on more samples than any of the programs that it was made from has.
Tree write_batch_case(const BatchCase& row, const Path& file) {
  const auto model_for = [&](int64_t batch) {
    if (row.only_batch > 0 && batch != row.only_batch) throw InputError("it is not allowed");
    return model_of(row.for_batch(batch), "a");
  };
  auto [model, inner_batch] = onnx::for_any_batch(model_for, 4);
  const CaseProgram built = row.for_batch(17);
  model.graph.inputs.clear();
  model.initializers.push_back(initializer_of("a", {17, 3}, built.inputs()[0].elements));
  add_expected(model, built);
  onnx::write_model(model, file);
  return Tree::table({{"name", row.name}, {"file", file.string()}, {"inner_batch", inner_batch}});
}

}  // namespace
}  // namespace convoy

int main(int count, char** arguments) {
  using namespace convoy;
  if (count != 2) return 2;
  const Path folder = arguments[1];
  Tree entries = Tree::list();
  const auto next_file = [&] { return folder / fmt::format("{}.onnx", entries.items().size()); };
  for (const selftest::Case& row : selftest::all_cases()) {
    if (!row.writes_inputs) entries.push(write_case(row, next_file()));
  }
  for (uint32_t seed = 0; seed < 40; ++seed)
    entries.push(write_case(chain_of_views(seed), next_file()));
  for (const Path& file : entries_of(CONVOY_SOURCE_DIR "/tests/fixtures/modules")) {
    if (file.extension() != ".pt2") continue;
    entries.push(
        write_or_note(file.filename(), next_file(), [&] { return model_of_module(file); }));
  }
  const auto by_column = [](int64_t element) { return static_cast<float>(element % 3); };
  entries.push(write_batch_case({"any batch", by_column}, next_file()));
  entries.push(write_batch_case({"one batch", by_column, 4}, next_file()));
  write_json_file(folder / "cases.json", entries);
}
