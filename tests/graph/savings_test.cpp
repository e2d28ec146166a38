// The rewrites that go by the memory at hand.
#include "convoy/model/model.h"
#include "convoy/ops/sequences.h"
#include "convoy/plan/plan.h"
#include "convoy/plan/rewrites.h"
#include "small_graph.h"

namespace convoy {
namespace {

TEST_CASE_METHOD(SmallGraph,
                 "a weight on the host is fetched for each use, and gets its gradient") {
  add_gradients(dense("b", dense("a", feed("x", {2, 3}), 64), 64));
  REQUIRE(find_movable(graph) == std::vector{graph.find_variable("b.w")});
  place_on_host(graph, find_movable(graph));
  CHECK(whole_text() == R"(
feeds:
  %x   float32[2,3]
  %dy  float32[2,64]
variables:
  a.w  float32[64,3], parameter
  b.w  float32[64,64] on the host, parameter
forward:
  a  %1 = dense(%x, a.w) -> float32[2,64]
  b  %2 = upload(b.w) -> float32[64,64]
  b  %3 = dense(%1, %2) -> float32[2,64]
backward:
  b  %4 = dense_weight_gradient(%dy, %1) -> float32[64,64]
  b  %5 = download(%4) -> float32[64,64] on the host
  b  %6 = upload(b.w) -> float32[64,64]
  b  %7 = dense_data_gradient(%dy, %6) -> float32[2,64]
  a  %8 = dense_weight_gradient(%7, %x) -> float32[64,3]
contributions:
  a.w  %8
  b.w  %5
)");
}

TEST_CASE_METHOD(SmallGraph, "a lookup runs on the host, where the job asks for its table") {
  const ValueId tokens = feed("tokens", {2, 5}, DType::i32);
  add_gradients(layer("embed", ops::embedding(), {tokens, parameter("table", {1024, 4})}));
  graph.variables[0].residence.requested = Residence::Kind::host;
  CHECK(find_movable(graph).empty());
  place_on_host(graph, {});
  CHECK(text() == R"(
forward:
  embed  %1 = download(%tokens) -> int32[2,5] on the host
  embed  %2 = embedding(%1, table) -> float32[2,5,4] on the host
  embed  %3 = upload(%2) -> float32[2,5,4]
backward:
  embed  %4 = download(%tokens) -> int32[2,5] on the host
  embed  %5 = download(%dy) -> float32[2,5,4] on the host
  embed  %6 = embedding_gradient(%4, %5) -> float32[1024,4] on the host
contributions:
  table  %6
)");
}

TEST_CASE_METHOD(SmallGraph,
                 "small weights, and those that the job wants there, stay on the device") {
  add_gradients(dense("large", dense("small", feed("x", {2, 3}), 64), 64));
  graph.variables[0].residence.requested = Residence::Kind::host;
  graph.variables[1].residence.requested = Residence::Kind::device;
  const std::string before = whole_text();
  place_on_host(graph, find_movable(graph));
  CHECK(whole_text() == before);
}

TEST_CASE_METHOD(SmallGraph, "rounded copies replace the rounding of weights on the device alone") {
  const ValueId h = dense("host", dense("kept", feed("x", {2, 3}), 64), 64);
  program.output("y", dense("average", h, 2));
  graph.variables[2].role = Variable::Role::average;
  ops::mix_precision(program, DType::bf16);
  place_on_host(graph, {graph.find_variable("host.w")});
  keep_rounded_weights(graph);
  CHECK(text() == R"(
forward:
  kept     %1 = round(%x) -> bfloat16[2,3]
  kept     %2 = dense(%1, kept.w:bfloat16) -> bfloat16[2,64]
  host     %3 = upload(host.w) -> float32[64,64]
  host     %4 = round(%3) -> bfloat16[64,64]
  host     %5 = dense(%2, %4) -> bfloat16[2,64]
  average  %6 = round(average.w) -> bfloat16[2,64]
  average  %7 = dense(%5, %6) -> bfloat16[2,2]
  average  %8 = widen(%7) -> float32[2,2]
outputs:
  y  %8
)");
}

TEST_CASE_METHOD(SmallGraph, "recomputation repeats forward nodes just before their readers") {
  ValueId y = dense("d", feed("x", {1024, 4}), 4);
  for (const char* name : {"a1", "a2", "a3", "a4", "a5", "a6"}) y = layer(name, ops::tanh(), {y});
  add_gradients(y);
  const int64_t plain_bytes = plan_program(program, cpu_model()).bytes;
  Recomputer recomputer(program, cpu_model());

  SECTION("unless the program fits") {
    const std::string before = text();
    program = recomputer.rewritten(recomputer.choose(plain_bytes));
    CHECK(text() == before);
  }
  SECTION("where that saves memory") {
    program = recomputer.rewritten(recomputer.choose(0));
    CHECK(plan_program(program, cpu_model()).bytes < plain_bytes);
    CHECK(text() == R"(
forward:
  d   %1 = dense(%x, d.w) -> float32[1024,4]
  a1  %2 = tanh(%1) -> float32[1024,4]
  a2  %3 = tanh(%2) -> float32[1024,4]
  a3  %4 = tanh(%3) -> float32[1024,4]
  a4  %5 = tanh(%4) -> float32[1024,4]
  a5  %6 = tanh(%5) -> float32[1024,4]
  a6  %7 = tanh(%6) -> float32[1024,4]
backward:
  a6  %8 = tanh_gradient(%7, %dy) -> float32[1024,4]
  a5  %9 = tanh_gradient(%6, %8) -> float32[1024,4]
  a4  %10 = tanh(%4) -> float32[1024,4]
  a4  %11 = tanh_gradient(%10, %9) -> float32[1024,4]
  a3  %12 = tanh_gradient(%4, %11) -> float32[1024,4]
  d   %13 = dense(%x, d.w) -> float32[1024,4]
  a1  %14 = tanh(%13) -> float32[1024,4]
  a2  %15 = tanh(%14) -> float32[1024,4]
  a2  %16 = tanh_gradient(%15, %12) -> float32[1024,4]
  a1  %17 = tanh_gradient(%14, %16) -> float32[1024,4]
  d   %18 = dense_weight_gradient(%17, %x) -> float32[4,4]
contributions:
  d.w  %18
)");
  }
}

class WeightsInFile : public SmallGraph {
 protected:
  /// Maps the variables that `types` names. Nothing reads the file's bytes.
  void map(const std::map<std::string, DType>& types, int64_t loaded_bytes) {
    const auto find = [&](const Variable& variable) -> std::optional<MappedTensor> {
      if (!types.contains(variable.name)) return std::nullopt;
      const DType type = types.at(variable.name);
      return MappedTensor{&file_, type, type == DType::u8 ? &file_ : nullptr};
    };
    map_weights(graph, find, loaded_bytes);
  }

 private:
  std::byte file_{};
};

TEST_CASE_METHOD(WeightsInFile,
                 "mapped weights are widened, scaled and reordered before their use") {
  const ValueId filter = parameter("conv.w", {4, 3, 3, 2}, Variable::Layout::filter);
  const ValueId x = feed("x", {1, 3, 3, 2});
  const ValueId h = layer("conv", ops::conv({{3, 3}, {1, 1}, {0, 0}, {1, 1}}, 1), {x, filter});
  const VariableId head = declare({.name = "head.w", .shape = {6, 4}});
  program.output("y", layer("head", ops::dense(), {h, program.read(head, {2, 4}, 16)}));
  map({{"conv.w", DType::f16}, {"head.w", DType::u8}}, 0);
  CHECK(whole_text() == R"(
feeds:
  %x  float32[1,3,3,2]
variables:
  conv.w        float16[4,2,3,3] in its file, parameter
  head.w        uint8[6,4] in its file, parameter
  head.w_scale  float32[6] in its file, constant
forward:
  conv  %1 = widen(conv.w) -> float32[4,18]
  conv  %2 = unflatten(%1) -> float32[4,3,3,2]
  conv  %3 = conv(%x, %2, kernel=[3,3], stride=[1,1], padding=[0,0]) -> float32[1,1,1,4]
  head  %4 = dequantise(head.w[4:6], head.w_scale[4:6]) -> float32[2,4]
  head  %5 = dense(%3, %4) -> float32[1,1,1,2]
outputs:
  y  %5
)");
  CHECK(graph.variables[0].bytes() == int64_t{4} * 3 * 3 * 2 * 2);
  CHECK(plan_programs(graph, cpu_model()).flat.variable_bytes == 0);
}

TEST_CASE_METHOD(WeightsInFile, "a lookup reads a mapped table of 16 bits as it lies") {
  const ValueId table = parameter("table.w", {5, 3});
  const ValueId rows = layer("table", ops::embedding(), {feed("tokens", {2}, DType::i32), table});
  program.output("y", layer("head", ops::dense(), {rows, table}));
  map({{"table.w", DType::bf16}}, 0);
  CHECK(text() == R"(
forward:
  table  %1 = embedding(%tokens, table.w) -> float32[2,3]
  head   %2 = widen(table.w) -> float32[5,3]
  head   %3 = dense(%1, %2) -> float32[2,5]
outputs:
  y  %3
)");
}

TEST_CASE_METHOD(WeightsInFile,
                 "weights that need no unpacking, or are loaded, are read as they are") {
  const ValueId pointwise = conv("pointwise", feed("x", {1, 3, 3, 2}));
  program.output("y", dense("absent", dense("small", pointwise, 4), 2));
  program.output("table", layer("table", ops::tanh(), {parameter("table", {5, 2, 3})}));
  map({{"pointwise.w", DType::f32}, {"small.w", DType::f16}, {"table", DType::f32}}, 32);
  CHECK(whole_text() == R"(
feeds:
  %x  float32[1,3,3,2]
variables:
  pointwise.w  float32[2,1,1,2] in its file, parameter, filter
  small.w      float32[4,2], parameter
  absent.w     float32[2,4], parameter
  table        float32[5,2,3] in its file, parameter
forward:
  pointwise  %1 = conv(%x, pointwise.w, kernel=[1,1], stride=[1,1], padding=[0,0]) -> float32[1,3,3,2]
  small      %2 = dense(%1, small.w) -> float32[1,3,3,4]
  absent     %3 = dense(%2, absent.w) -> float32[1,3,3,2]
  table      %4 = tanh(table) -> float32[5,2,3]
outputs:
  y      %3
  table  %4
)");
}

}  // namespace
}  // namespace convoy
