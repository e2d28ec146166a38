// From a row of the table to a program and its inputs.
#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/graph/backward.h"
#include "convoy/ops/elementwise.h"
#include "table.h"
#include "verdict.h"

namespace convoy::selftest {
namespace {

Floats draw_elements(const Input& input, std::mt19937& random, DType storage, bool is_coarse) {
  if (!input.listed.empty()) return input.listed;
  const bool is_integer = input.type.dtype != DType::f32;
  Floats elements(input.type.elements());
  for (float& element : elements) {
    element = draw_exact(random, is_integer ? DType::f32 : storage, input.low, input.high);
    if (is_integer) element = std::floor(element);
    if (is_coarse) element = std::round(element * 8) / 8;
  }
  return elements;
}

/// Stands in for a layer's variable, whose own starting value is often too regular for a test.
Input input_for(const Variable& variable) {
  if (!variable.is_parameter()) return constants(variable.shape, 0.25, 2);  // It may be a variance.
  return variable.shape.size() == 1 ? floats(variable.shape) : floats(variable.shape, -0.5, 0.5);
}

/// Appends the backward pass from y to the inputs, and declares its results as outputs.
void add_backward(Builder& builder, const Graph& graph, ValueId y, ValueId dy,
                  const std::vector<CaseProgram::Given>& inputs) {
  Program& program = builder.program();
  // No parameter has an optimizer, so this contributes only the statistics that layers observed.
  builder.add_gradients(y, dy);
  for (const Contribution& statistic : program.contributions()) {
    program.output(graph.variables[statistic.variable].name, statistic.value);
  }
  ValueIds sources;
  for (const CaseProgram::Given& input : inputs) {
    if (input.has_gradient) sources.push_back(input.value);
  }
  const ValueIds gradients = differentiate(program, y, dy, sources, ops::add());
  auto gradient = gradients.begin();
  for (const CaseProgram::Given& input : inputs) {
    if (input.has_gradient) program.output(gradient_name(input.name), *gradient++);
  }
  ops::fuse_gradients(program);
}

template <class T>
std::vector<std::byte> bytes_as(const Floats& elements) {
  const std::vector<T> converted(elements.begin(), elements.end());
  const std::span bytes = std::as_bytes(std::span(converted));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

uint32_t Case::key() const {
  return static_cast<uint32_t>(hash64(hash64(0, name), pytorch));
}

std::string gradient_name(const std::string& input) {
  return fmt::format("the gradient of {}", input);
}

CaseProgram::CaseProgram(const Case& row, DType storage) : fuses_chains_(row.fuses_chains) {
  Graph graph{.micro_batch = row.inputs.empty() ? 1 : row.inputs[0].type.shape[0]};
  Builder builder(graph, row.mode, case_seed);
  Program& program = builder.program();
  std::mt19937 random(hash64(0, row.name));
  const auto give = [&](std::string name, ValueId value, const Input& input, bool is_coarse) {
    inputs_.push_back({std::move(name), value, draw_elements(input, random, storage, is_coarse),
                       input.has_gradient && builder.is_training()});
    return value;
  };

  ValueIds operands;
  for (const Input& input : row.inputs) {
    const std::string name(1, static_cast<char>('a' + operands.size()));
    operands.push_back(give(name, program.feed(name, input.type), input, row.is_coarse));
  }
  give("slot_info", builder.slot_info(), slot_info(), false);
  program.begin_layer(row.name);
  const ValueId y = row.recipe(builder, operands);
  if (row.fused_nodes > 0) {
    ops::fuse(program);
    ensure(std::ssize(program.nodes()) == row.fused_nodes, "a case's ops fuse as its row says");
  }
  program.output("y", y);

  for (ValueId id = 0; id < std::ssize(program.values()); ++id) {
    if (program.value(id).source != Value::Source::variable) continue;
    const Variable& variable = graph.variables[program.value(id).index];
    give(variable.name, id, input_for(variable), row.is_coarse);
  }
  if (std::ranges::any_of(inputs_, &Given::has_gradient)) {
    const Input dy = constants(program.type(y).shape);
    add_backward(builder, graph, y, give("dy", program.feed("dy", dy.type), dy, false), inputs_);
  }
  program_ = std::move(program);
}

std::vector<std::byte> CaseProgram::bytes_of(const Given& input) const {
  const DType type = program_.type(input.value).dtype;
  if (type == DType::u8) return bytes_as<uint8_t>(input.elements);
  if (type == DType::u16) return bytes_as<uint16_t>(input.elements);
  return type == DType::i32 ? bytes_as<int32_t>(input.elements) : bytes_as<float>(input.elements);
}

bool CaseProgram::has_products() const {
  return !std::ranges::all_of(measure_commands(program_, cpu_model()), kernel_name);
}

bool CaseProgram::has_half_form() const {
  return std::ranges::any_of(
      program_.nodes(), [](const Node& node) { return !node.op->traits().half_inputs.empty(); });
}

void CaseProgram::mix_precision(DType half_type) {
  std::vector<Node> nodes = program_.take_nodes();
  for (const Given& input : inputs_) {
    // Vectors are biases and the like, which stay in fp32.
    const bool is_activation = input.has_gradient || input.name == "dy";
    if (!is_activation || program_.type(input.value).shape.size() == 1) continue;
    const ValueId rounded = program_.apply(ops::cast(half_type), {input.value});
    for (Node& node : nodes) std::ranges::replace(node.inputs, input.value, rounded);
  }
  for (Node& node : nodes) program_.append(std::move(node));
  ops::mix_precision(program_, half_type);
  if (fuses_chains_) ops::fuse_elementwise(program_);
}

}  // namespace convoy::selftest
