// The rewrite that composes views, and folds them into products.
#include "small_graph.h"

namespace convoy {
namespace {

class Chains : public SmallGraph {
 protected:
  ValueId through(ValueId value, const std::vector<OpPtr>& chain) {
    for (const OpPtr& op : chain) value = layer("v", op, {value});
    return value;
  }

  std::string fused(ValueId y) {
    program.output("y", y);
    ops::fuse_views(program);
    const std::string all = text();
    return all.substr(0, std::min(all.find("outputs:"), all.find("contributions:")));
  }

  ValueId x = feed("x", {2, 6, 8});
};

TEST_CASE_METHOD(Chains, "a chain of views becomes one copy") {
  CHECK(fused(through(x, {ops::slice(1, {1, 6}, 2), ops::permute({2, 0, 1}),
                          ops::reshape({8, 1, 6}), ops::expand({8, 5, 6})})) == R"(
forward:
  v  %1 = as_strided(%x, size=[8,5,6], stride=[1,0,16], offset=8) -> float32[8,5,6]
)");
}

TEST_CASE_METHOD(Chains, "views that cancel leave nothing") {
  CHECK(fused(through(x, {ops::permute({2, 0, 1}), ops::reshape({96}), ops::reshape({8, 2, 6}),
                          ops::permute({1, 2, 0}), ops::relu()})) == R"(
forward:
  v  %1 = relu(%x) -> float32[2,6,8]
)");
}

TEST_CASE_METHOD(Chains, "moving axes of extent 1 is a reshape") {
  CHECK(fused(through(x, {ops::reshape({12, 1, 8}), ops::permute({1, 0, 2})})) == R"(
forward:
  v  %1 = reshape(%x) -> float32[1,12,8]
)");
}

TEST_CASE_METHOD(Chains, "a slice across merged axes needs a second copy") {
  CHECK(fused(through(
            x, {ops::permute({0, 2, 1}), ops::reshape({2, 48}), ops::slice(1, {1, 9})})) == R"(
forward:
  v  %1 = as_strided(%x, size=[2,8,6], stride=[48,1,8], offset=0) -> float32[2,48]
  v  %2 = slice(%1, axis=1, first=1) -> float32[2,8]
)");
}

TEST_CASE_METHOD(Chains, "products split and merge heads without a copy") {
  const ValueId heads = through(x, {ops::reshape({2, 6, 2, 4}), ops::permute({0, 2, 1, 3})});
  const ValueId scores =
      layer("m", ops::matmul(), {heads, through(heads, {ops::permute({0, 1, 3, 2})})});
  const ValueId mixed = layer("m", ops::matmul(), {scores, heads});
  CHECK(fused(through(mixed, {ops::permute({0, 2, 1, 3}), ops::reshape({2, 6, 8})})) == R"(
forward:
  m  %1 = strided_matmul(%x, %x, a=[48,4,8,1], b=[48,4,1,8], c=[72,36,6,1]) -> float32[2,2,6,6]
  m  %2 = strided_matmul(%1, %x, a=[72,36,6,1], b=[48,4,8,1], c=[48,4,8,1]) -> float32[2,6,8]
)");
}

TEST_CASE_METHOD(Chains, "a factor without adjacent elements is copied") {
  const ValueId sparse = through(x, {ops::slice(2, {0, 8}, 2)});
  CHECK(fused(layer("m", ops::matmul(true), {sparse, x})) == R"(
forward:
  v  %1 = slice(%x, axis=2, first=0, step=2) -> float32[2,6,4]
  m  %2 = matmul(%1, %x, transpose_a=true) -> float32[2,4,8]
)");
}

TEST_CASE_METHOD(Chains, "a transposed weight and its gradient need no copy, and no sum") {
  const ValueId weight = through(parameter("w", {5, 8}), {ops::permute({1, 0})});
  const ValueId y = layer("m", ops::matmul(), {x, weight});
  add_gradients(y);
  CHECK(fused(y) == R"(
forward:
  m  %1 = strided_matmul(%x, w, a=[48,8,1], b=[0,1,8], c=[30,5,1]) -> float32[2,6,5]
backward:
  m  %2 = strided_matmul(%x, %dy, a=[1,8], b=[5,1], c=[1,8]) -> float32[5,8]
)");
}

}  // namespace
}  // namespace convoy
