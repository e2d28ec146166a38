// What fuse_elementwise() makes of a transformer's patterns.
#include "convoy/ops/elementwise.h"
#include "small_graph.h"

using namespace convoy;

namespace {

class Chains : public SmallGraph {
 protected:
  ValueId biased_dense(const std::string& name, ValueId input, int64_t units) {
    return layer(name, ops::dense(),
                 {input, parameter(name + ".w", {units, program.type(input).columns()}),
                  parameter(name + ".b", {units})});
  }

  /// The nodes alone.
  std::string fused_text() {
    ops::fuse_elementwise(program);
    const std::string all = text();
    return all.substr(0, std::min(all.find("contributions:"), all.find("outputs:")));
  }

  ValueId x = feed("x", {2, 4});
};

/// Stands for a custom layer, which a user's program may give any name that no layer has.
class NamesakeOfBias : public Op {
 public:
  std::string name() const override { return "add_bias"; }
  TensorTypes output_types(const TensorTypes& inputs) const override { return {inputs[0]}; }
  void lower(Lowering& /*at*/) const override {}
};

}  // namespace

TEST_CASE_METHOD(Chains, "biases join GELU and the residual sum, and only the product is kept") {
  const ValueId h = layer("act", ops::gelu(false), {biased_dense("up", x, 8)});
  const ValueId y = layer("sum", ops::add(), {x, biased_dense("down", h, 4)});
  program.output("y", y);
  add_gradients(y);
  CHECK(fused_text() == R"(
forward:
  up    %1 = dense(%x, up.w) -> float32[2,8]
  up    %2 = add_bias+gelu(%1, up.b, formula=gelu(a + b)) -> float32[2,8]
  down  %3 = dense(%2, down.w) -> float32[2,4]
  down  %4 = add_bias+add(%3, down.b, %x, formula=c + (a + b)) -> float32[2,4]
backward:
  down  %5 = sum_rows(%dy, scale=1) -> float32[4]
  down  %6 = dense_weight_gradient(%dy, %2) -> float32[4,8]
  down  %7 = dense_data_gradient(%dy, down.w) -> float32[2,8]
  act   %8 = add_bias+gelu_gradient(%1, up.b, %7, formula=c * gelu_slope(a + b)) -> float32[2,8]
  up    %9 = sum_rows(%8, scale=1) -> float32[8]
  up    %10 = dense_weight_gradient(%8, %x) -> float32[8,4]
)");
}

TEST_CASE_METHOD(Chains, "a gated unit is one node in each pass, and its SiLU is not kept") {
  const ValueId gate = layer("act", ops::silu(), {dense("gate", x, 8)});
  const ValueId y = layer("both", ops::multiply(), {gate, dense("up", x, 8)});
  program.output("y", y);
  add_gradients(y);
  ops::mix_precision(program, DType::bf16);
  CHECK(fused_text() == R"(
forward:
  gate  %1 = round(%x) -> bfloat16[2,4]
  gate  %2 = round(gate.w) -> bfloat16[8,4]
  gate  %3 = dense(%1, %2) -> bfloat16[2,8]
  up    %4 = round(up.w) -> bfloat16[8,4]
  up    %5 = dense(%1, %4) -> bfloat16[2,8]
  act   %6 = silu+multiply+widen(%3, %5, formula=bf16(bf16(silu(a)) * b)) -> float32[2,8]
backward:
  both  %7, %8 = round+multiply_gradient+silu+silu_gradient(%dy, %5, %3, formula=t1 = bf16(a); bf16(t1 * b) * silu_slope(c), t1 * bf16(silu(c))) -> bfloat16[2,8], bfloat16[2,8]
  up    %9 = dense_weight_gradient(%8, %1) -> float32[8,4]
  gate  %10 = dense_weight_gradient(%7, %1) -> float32[8,4]
)");
}

TEST_CASE_METHOD(Chains, "three gradients of one value are summed at once") {
  const ValueId h = dense("in", x, 4);
  add_gradients(
      layer("all", ops::concat(), {dense("q", h, 4), dense("k", h, 4), dense("v", h, 4)}));
  CHECK_THAT(fused_text(), mentions("formula=(a + b) + c)"));
}

TEST_CASE_METHOD(Chains, "a node without a neighbour stays as it is") {
  const ValueId y = layer("act", ops::relu(), {dense("second", biased_dense("first", x, 8), 4)});
  program.output("y", y);
  add_gradients(y);
  const std::string before = whole_text();
  ops::fuse_elementwise(program);
  CHECK(whole_text() == before);
}

TEST_CASE_METHOD(Chains, "a custom layer is not taken for a dense layer's bias by its name") {
  program.output("y", layer("own", std::make_shared<NamesakeOfBias>(),
                            {dense("first", x, 4), parameter("own.gain", {4})}));
  CHECK(fused_text() == R"(
forward:
  first  %1 = dense(%x, first.w) -> float32[2,4]
  own    %2 = add_bias(%1, own.gain) -> float32[2,4]
)");
}
