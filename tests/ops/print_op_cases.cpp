// Prints the table of op cases for tools/python/op_fixtures.py, as a line of JSON for each row.
#include <cstdio>

#include "convoy/selftest/cases.h"

using namespace convoy;

namespace {

Tree describe(const selftest::Case& row) {
  const selftest::CaseProgram built(row);
  const Program& program = built.program();
  Tree inputs = Tree::table();
  for (const auto& input : built.inputs()) {
    const TensorType& type = program.type(input.value);
    const Tree gradient = input.has_gradient ? Tree(selftest::gradient_name(input.name)) : Tree();
    inputs
        .set(input.name, Tree::table({{"shape", Tree::list_of(type.shape)},
                                      {"is_float", type.dtype == DType::f32},
                                      {"gradient", gradient}}))
        .set("elements", Tree::list_of(input.elements));
  }
  Tree outputs = Tree::table();
  for (const Output& output : program.outputs()) {
    outputs.set(output.name, program.type(output.value).elements());
  }
  return Tree::table({{"name", row.name},
                      {"key", row.key()},
                      {"pytorch", row.pytorch},
                      {"is_training", row.mode == Mode::train},
                      {"inputs", inputs},
                      {"outputs", outputs}});
}

}  // namespace

int main() try {
  for (const selftest::Case& row : selftest::all_cases()) std::puts(to_json(describe(row)).c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
