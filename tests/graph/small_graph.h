// Small graphs that tests build by hand, rewrite, and compare as printed text.
#pragma once

#include "convoy/graph/backward.h"
#include "convoy/graph/print.h"
#include "convoy/ops/ops.h"
#include "support/catch.h"

namespace convoy {

class SmallGraph {
 protected:
  ValueId feed(const char* name, const Shape& shape, DType dtype = DType::f32) {
    return program.feed(name, {shape, dtype});
  }

  VariableId declare(Variable variable) {
    graph.variables.push_back(std::move(variable));
    return static_cast<VariableId>(graph.variables.size() - 1);
  }

  /// Declares a parameter, which add_gradients() trains, and reads it.
  ValueId parameter(const std::string& name, const Shape& shape,
                    Variable::Layout layout = Variable::Layout::plain) {
    const VariableId id = declare({.name = name, .shape = shape, .layout = layout});
    return trained.emplace_back(program.read(id, shape));
  }

  ValueId layer(const std::string& name, OpPtr op, const ValueIds& inputs) {
    program.begin_layer(name);
    return program.apply(std::move(op), inputs);
  }

  ValueId dense(const std::string& name, ValueId x, int64_t units) {
    return layer(name, ops::dense(),
                 {x, parameter(name + ".w", {units, program.type(x).columns()})});
  }

  /// A 1x1 convolution that keeps the number of channels.
  ValueId conv(const std::string& name, ValueId x, bool has_bias = false) {
    const int64_t channels = program.type(x).columns();
    ValueIds inputs{x,
                    parameter(name + ".w", {channels, 1, 1, channels}, Variable::Layout::filter)};
    if (has_bias) inputs.push_back(parameter(name + ".b", {channels}));
    return layer(name, ops::conv({{1, 1}, {1, 1}, {0, 0}, {1, 1}}, 1), inputs);
  }

  ValueId batch_norm(const std::string& name, ValueId x) {
    const Shape channels{program.type(x).columns()};
    return layer(name, ops::batch_norm(0.5F),
                 {x, parameter(name + ".w", channels), parameter(name + ".b", channels)});
  }

  ValueId max_pool(ValueId x) {
    return layer("pool", ops::max_pool({{2, 2}, {2, 2}, {0, 0}, {1, 1}}), {x});
  }

  /// Feeds the gradient of `y`, and contributes those of the values in `trained` that it reaches.
  void add_gradients(ValueId y) {
    const ValueId seed = program.feed("dy", TensorType(program.type(y)));
    const ValueIds gradients = differentiate(program, y, seed, trained, ops::add());
    for (size_t i = 0; i < trained.size(); ++i) {
      const Value& value = program.values()[trained[i]];
      if (gradients[i] != no_value) program.contribute(value.index, gradients[i], value.first);
    }
  }

  /// These start with a line break, as raw strings in tests do.
  std::string whole_text() const {
    return '\n' + format_program(describe_program(program, graph.variables));
  }
  std::string text_from(const std::string& section) const {
    const std::string all = whole_text();
    return all.substr(all.find('\n' + section + ":\n"));
  }
  std::string text() const { return text_from("forward"); }

  Graph graph;
  Program& program = graph.eval;
  ValueIds trained;
};

}  // namespace convoy
