// An archive whose graph a test writes node by node.
#pragma once

#include "bench.h"
#include "sketch_archive.h"

namespace convoy::aten {

/// An argument as a test writes it. A text names a value.
struct Given {
  using Kind = pt2::Argument::Kind;

  Given(const char* key, const std::string& value) : argument{key, value_argument(value)} {}
  Given(const char* key, const char* value) : Given(key, std::string(value)) {}
  Given(const char* key, int number) : argument{key, integer_argument(number)} {}
  Given(const char* key, double number) : argument{key, {.kind = Kind::real, .real = number}} {}
  Given(const char* key, bool flag) : argument{key, {.kind = Kind::boolean, .integer = flag}} {}
  Given(const char* key, const Shape& numbers) : argument{key, integers_argument(numbers)} {}
  Given(const char* key, pt2::Argument any) : argument{key, std::move(any)} {}

  pt2::NamedArgument argument;
};

inline pt2::Argument list_of(std::vector<pt2::Argument> items) {
  return {.kind = pt2::Argument::Kind::list, .items = std::move(items)};
}

class Sketch : public SketchArchive {
 public:
  using Role = pt2::StoredTensor::Role;

  /// Its input is named "x".
  explicit Sketch(const Shape& input) {
    own.graph.inputs = {"x"};
    own.inputs = {{"x", "x"}};
    own.batches = {input[0], input[0] + 1};
    record("x", input);
  }

  pt2::StoredTensor& store(const std::string& name, const Shape& shape,
                           Role role = Role::parameter) {
    own.graph.inputs.push_back(name);
    return own.stored[name] = {name, role, record(name, shape), role == Role::parameter,
                               true, name};
  }

  /// Appends a node of `module`, and returns the name of its result, which becomes the graph's.
  std::string add(const std::string& op, const std::vector<Given>& arguments, const Shape& shape) {
    std::string name = fmt::format("v{}", own.graph.nodes.size() + 1);
    own.graph.nodes.push_back({op,
                               "",
                               transformed(arguments, &Given::argument),
                               {value_argument(name)},
                               module,
                               "",
                               "net.py:" + name.substr(1)});
    record(name, shape);
    own.outputs = {{"", name}};
    return name;
  }

  Tensor pass(Bench& bench, const Tensor& x, const PassSetting& setting = {}) const {
    return add_pass(bench.builder, {pt2::ArchivePtr(), this}, {bench.fed(x)}, setting).at(0).tensor;
  }

  Floats run(const Tensor& x, Mode mode = Mode::train) const {
    Bench bench(mode, x.size(0));
    return bench.run(pass(bench, x));
  }

  std::string module;

 private:
  const pt2::TensorMeta& record(const std::string& name, const Shape& shape) {
    return own.graph.tensors[name] = {shape, std::vector<bool>(shape.size()), Scalar::real,
                                      "float32"};
  }
};

}  // namespace convoy::aten
