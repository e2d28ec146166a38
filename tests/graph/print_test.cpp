// Printing, and differentiation as it shows in print.
#include "convoy/graph/print.h"

#include "small_graph.h"

namespace convoy {
namespace {

TEST_CASE_METHOD(SmallGraph, "a program prints its feeds, variables, nodes and results") {
  const ValueId x = feed("image", {2, 8, 8, 4});
  const ValueId state = feed("state", {2, 3});
  const ValueId filter = parameter("conv.w", {6, 3, 3, 2}, Variable::Layout::filter);
  const VariableId table =
      declare({.name = "table", .shape = {5, 2, 3}, .role = Variable::Role::constant});
  parameter("unread", {1});
  const ValueId y = layer("conv", ops::conv({{3, 3}, {2, 1}, {1, 1}, {1, 2}}, 2), {x, filter});
  program.output("y", layer("act", ops::leaky_relu(0.1F), {y}));
  program.output("rows", layer("rows", ops::tanh(), {program.read(table, {2, 2, 3}, 6)}));
  program.carry(state, layer("decay", ops::scale(0.5F), {state}));
  CHECK(whole_text() == R"(
feeds:
  %image  float32[2,8,8,4]
  %state  float32[2,3]
variables:
  conv.w  float32[6,3,3,2], parameter, filter
  table   float32[5,2,3], constant
forward:
  conv   %1 = conv(%image, conv.w, kernel=[3,3], stride=[2,1], padding=[1,1], dilation=[1,2], groups=2) -> float32[2,4,6,6]
  act    %2 = leaky_relu(%1, negative_slope=0.1) -> float32[2,4,6,6]
  rows   %3 = tanh(table[1:3]) -> float32[2,2,3]
  decay  %4 = scale(%state, factor=0.5) -> float32[2,3]
outputs:
  y     %2
  rows  %3
carries:
  %state  %4
)");
}

TEST_CASE_METHOD(SmallGraph, "the description of a graph lists only the programs that it has") {
  program.output("y", layer("drop", ops::leaky_relu(0.25F), {feed("x", {2, 3})}));
  graph.phases.push_back({.name = "critic", .program = program});
  const Tree programs = describe_programs(graph);
  REQUIRE(programs.items().size() == 2);
  CHECK(programs.items()[0].at("name").text() == "train critic");
  CHECK(programs.items()[1].at("name").text() == "eval");
  CHECK(to_json(programs.items()[1].at("nodes")) ==
        to_json(parse_json(R"([{"pass": "forward", "layer": "drop", "op": "leaky_relu",
            "attributes": {"negative_slope": 0.25}, "inputs": ["%x"], "outputs":
            [{"name": "%1", "dtype": "float32", "shape": [2, 3], "residence": "device"}]}])",
                           "the test")));
}

TEST_CASE("only a filter has another shape in files") {
  Variable variable{.shape = {6, 3, 5, 2}};
  CHECK(stored_shape(variable) == Shape{6, 3, 5, 2});
  CHECK(variable.taps() == 1);
  variable.layout = Variable::Layout::filter;
  CHECK(stored_shape(variable) == Shape{6, 2, 3, 5});
  CHECK(variable.taps() == 15);
}

TEST_CASE_METHOD(SmallGraph, "differentiation goes back as far as the first parameter") {
  const ValueId x = layer("in", ops::tanh(), {feed("x", {2, 3})});
  add_gradients(dense("b", layer("act", ops::relu(), {dense("a", x, 4)}), 5));
  CHECK(text() == R"(
forward:
  in   %1 = tanh(%x) -> float32[2,3]
  a    %2 = dense(%1, a.w) -> float32[2,4]
  act  %3 = relu(%2) -> float32[2,4]
  b    %4 = dense(%3, b.w) -> float32[2,5]
backward:
  b    %5 = dense_weight_gradient(%dy, %3) -> float32[5,4]
  b    %6 = dense_data_gradient(%dy, b.w) -> float32[2,4]
  act  %7 = relu_gradient(%3, %6) -> float32[2,4]
  a    %8 = dense_weight_gradient(%7, %1) -> float32[4,3]
contributions:
  a.w  %8
  b.w  %5
)");
}

TEST_CASE_METHOD(SmallGraph, "a value with two readers gets the sum of two gradients") {
  const ValueId h = dense("a", feed("x", {2, 3}), 4);
  dense("unused", h, 1);
  add_gradients(layer("sum", ops::add(), {h, layer("act", ops::tanh(), {h})}));
  CHECK(text_from("backward") == R"(
backward:
  act  %5 = tanh_gradient(%3, %dy) -> float32[2,4]
  act  %6 = add(%dy, %5) -> float32[2,4]
  a    %7 = dense_weight_gradient(%6, %x) -> float32[4,3]
contributions:
  a.w  %7
)");
}

TEST_CASE_METHOD(SmallGraph, "differentiation refuses an op without a gradient") {
  const ValueId y = layer("cast", ops::cast(DType::bf16), {parameter("w", {3})});
  CHECK_THROWS_WITH(add_gradients(y), "the op round has no gradient");
}

}  // namespace
}  // namespace convoy
