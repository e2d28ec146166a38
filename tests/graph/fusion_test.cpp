// The rewrites that go by shapes and by the job: fusion, and mixed precision.
#include "convoy/ops/losses.h"
#include "small_graph.h"

namespace convoy {
namespace {

class Images : public SmallGraph {
 protected:
  /// Fuses a program that gives `y`, and returns whether that changed anything.
  bool fuses(ValueId y) {
    program.output("y", y);
    const std::string before = whole_text();
    ops::fuse(program);
    return whole_text() != before;
  }

  ValueId relu(ValueId input) { return layer("act", ops::relu(), {input}); }
  ValueId add(ValueId a, ValueId b) { return layer("add", ops::add(), {a, b}); }

  ValueId x = feed("x", {2, 4, 4, 8});
};

TEST_CASE_METHOD(Images, "batch norm and a leaky ReLU become one op") {
  REQUIRE(fuses(layer("act", ops::leaky_relu(0.25F), {batch_norm("bn", x)})));
  CHECK(text() == R"(
forward:
  bn  %1, %2, %3, %4 = norm_rectify(%x, bn.w, bn.b, eps=0.5, negative_slope=0.25) -> float32[2,4,4,8], float32[8], float32[8], float32[8]
outputs:
  y  %1
)");
}

TEST_CASE_METHOD(Images, "a max pool joins batch norm and a ReLU") {
  REQUIRE(fuses(max_pool(relu(batch_norm("bn", x)))));
  CHECK(text() == R"(
forward:
  bn  %1, %2, %3, %4, %5, %6 = norm_relu_pool(%x, bn.w, bn.b, kernel=[2,2], stride=[2,2], padding=[0,0], eps=0.5) -> float32[2,2,2,8], float32[8], float32[8], float32[8], float32[2,2,2,8], float32[2,2,2,8]
outputs:
  y  %1
)");
}

TEST_CASE_METHOD(Images, "a max pool does not join a leaky ReLU") {
  REQUIRE(fuses(max_pool(layer("act", ops::leaky_relu(0.25F), {batch_norm("bn", x)}))));
  CHECK(text() == R"(
forward:
  bn    %1, %2, %3, %4 = norm_rectify(%x, bn.w, bn.b, eps=0.5, negative_slope=0.25) -> float32[2,4,4,8], float32[8], float32[8], float32[8]
  pool  %5, %6 = max_pool(%1, kernel=[2,2], stride=[2,2], padding=[0,0]) -> float32[2,2,2,8], float32[2,2,2,8]
outputs:
  y  %5
)");
}

TEST_CASE_METHOD(Images, "a shortcut's own batch norm joins the end of a residual block") {
  const ValueId shortcut = batch_norm("bn2", conv("c2", x));
  REQUIRE(fuses(relu(add(batch_norm("bn1", conv("c1", x)), shortcut))));
  CHECK(text() == R"(
forward:
  c2   %1 = conv(%x, c2.w, kernel=[1,1], stride=[1,1], padding=[0,0]) -> float32[2,4,4,8]
  c1   %2 = conv(%x, c1.w, kernel=[1,1], stride=[1,1], padding=[0,0]) -> float32[2,4,4,8]
  bn1  %3, %4, %5, %6, %7, %8, %9 = norm_pair_rectify(%2, bn1.w, bn1.b, %1, bn2.w, bn2.b, eps=[0.5,0.5], negative_slope=0) -> float32[2,4,4,8], float32[8], float32[8], float32[8], float32[8], float32[8], float32[8]
outputs:
  y  %3
)");
}

TEST_CASE_METHOD(Images, "a shortcut's batch norm stays apart unless it reads a product") {
  const ValueId shortcut = batch_norm("bn2", x);
  REQUIRE(fuses(relu(add(batch_norm("bn1", conv("c1", x)), shortcut))));
  CHECK(text() == R"(
forward:
  bn2  %1, %2, %3, %4 = batch_norm(%x, bn2.w, bn2.b, eps=0.5) -> float32[2,4,4,8], float32[8], float32[8], float32[8]
  c1   %5 = conv(%x, c1.w, kernel=[1,1], stride=[1,1], padding=[0,0]) -> float32[2,4,4,8]
  bn1  %6, %7, %8, %9 = norm_add_rectify(%5, bn1.w, bn1.b, %1, eps=[0.5], negative_slope=0) -> float32[2,4,4,8], float32[8], float32[8], float32[8]
outputs:
  y  %6
)");
}

TEST_CASE_METHOD(Images, "a max pool moves ahead of a convolution's bias and ReLU") {
  REQUIRE(fuses(max_pool(relu(conv("c", x, true)))));
  CHECK(text() == R"(
forward:
  c     %1 = conv(%x, c.w, kernel=[1,1], stride=[1,1], padding=[0,0]) -> float32[2,4,4,8]
  pool  %2, %3 = max_pool(%1, kernel=[2,2], stride=[2,2], padding=[0,0]) -> float32[2,2,2,8], float32[2,2,2,8]
  c     %4 = add_bias(%2, c.b) -> float32[2,2,2,8]
  act   %5 = relu(%4) -> float32[2,2,2,8]
outputs:
  y  %5
)");
}

TEST_CASE_METHOD(Images, "fusion leaves alone what it would change the meaning of") {
  SECTION("the norm's result has a second reader") {
    const ValueId normed = batch_norm("bn", x);
    CHECK_FALSE(fuses(add(relu(normed), normed)));
  }
  SECTION("the norm's result is an output") {
    const ValueId normed = batch_norm("bn", x);
    program.output("normed", normed);
    CHECK_FALSE(fuses(relu(normed)));
  }
  SECTION("the activation is no rectifier") {
    CHECK_FALSE(fuses(layer("act", ops::tanh(), {batch_norm("bn", x)})));
  }
  SECTION("a negative slope does not keep the order of values") {
    CHECK_FALSE(fuses(max_pool(layer("act", ops::leaky_relu(-1), {conv("c", x, true)}))));
  }
}

TEST_CASE_METHOD(Images, "the end of a residual block adds its two gradients as it reads them") {
  const ValueId block = relu(add(batch_norm("bn", x), x));
  const ValueId y = add(layer("next", ops::tanh(), {block}), block);
  REQUIRE(fuses(y));
  add_gradients(y);
  REQUIRE(contains(text_from("backward"), "= add("));
  ops::fuse_gradients(program);
  CHECK(text() == R"(
forward:
  bn    %1, %2, %3, %4 = norm_add_rectify(%x, bn.w, bn.b, %x, eps=[0.5], negative_slope=0) -> float32[2,4,4,8], float32[8], float32[8], float32[8]
  next  %5 = tanh(%1) -> float32[2,4,4,8]
  add   %6 = add(%5, %1) -> float32[2,4,4,8]
backward:
  next  %7 = tanh_gradient(%5, %dy) -> float32[2,4,4,8]
  bn    %8, %9, %10, %11, %12 = norm_add_rectify_gradient(%x, %2, %3, %4, bn.b, %1, %dy, %7) -> float32[2,4,4,8], float32[8], float32[8], float32[8], float32[8]
contributions:
  bn.w  %9
  bn.b  %10
outputs:
  y  %6
)");
}

TEST_CASE_METHOD(Images, "any other op gets its gradients added beforehand") {
  const ValueId block = relu(batch_norm("bn", x));
  const ValueId y = add(layer("next", ops::tanh(), {block}), block);
  REQUIRE(fuses(y));
  add_gradients(y);
  const std::string before = text();
  REQUIRE(contains(text_from("backward"), "= add("));
  ops::fuse_gradients(program);
  CHECK(text() == before);
}

class TiledHead : public SmallGraph {
 protected:
  TiledHead() {
    const VariableId weight = declare({.name = "w", .shape = {6, 3}});
    for (const Range rows : {Range{0, 4}, Range{4, 6}}) {
      trained.push_back(program.read(weight, {rows.size(), 3}, rows.begin * 3));
      tiles.push_back(layer("head", ops::dense(), {x, trained.back()}));
    }
  }

  ValueId add_loss(ValueId logits) {
    const ValueId loss = layer("loss", ops::cross_entropy(), {logits, labels});
    program.output("loss", loss);
    return loss;
  }

  ValueId x = feed("x", {2, 3});
  ValueId labels = feed("label", {2}, DType::i32);
  ValueIds tiles;
};

TEST_CASE_METHOD(TiledHead, "the loss takes each tile at once, and the logits are never joined") {
  const ValueId loss = add_loss(layer("head", ops::join_tiles(), tiles));
  ops::fuse_softmax_tiles(program);
  add_gradients(loss);
  CHECK(text() == R"(
forward:
  head  %1 = dense(%x, w[0:4]) -> float32[2,4]
  head  %2 = softmax_tile(%1, %label, first_class=0, label_smoothing=0) -> float32[2,5]
  head  %3 = dense(%x, w[4:6]) -> float32[2,2]
  head  %4 = softmax_tile(%3, %label, first_class=4, label_smoothing=0) -> float32[2,5]
  loss  %5 = concat(%2, %4) -> float32[2,10]
  loss  %6, %7, %8, %9, %10, %11 = merge_tiles(%5, %label) -> float32[2,1], float32[2,1], float32[2,1], float32[2,1], float32[2,1], float32[2,1]
backward:
  loss  %12 = merge_tiles_gradient(%5, %label, %7, %11, %dy) -> float32[2,10]
  loss  %13 = slice(%12, axis=1, first=0) -> float32[2,5]
  loss  %14 = slice(%12, axis=1, first=5) -> float32[2,5]
  head  %15 = dense(%x, w[4:6]) -> float32[2,2]
  head  %16 = softmax_tile_gradient(%15, %label, %4, %14) -> float32[2,2]
  head  %17 = dense_weight_gradient(%16, %x) -> float32[2,3]
  head  %18 = dense(%x, w[0:4]) -> float32[2,4]
  head  %19 = softmax_tile_gradient(%18, %label, %2, %13) -> float32[2,4]
  head  %20 = dense_weight_gradient(%19, %x) -> float32[4,3]
contributions:
  w[0:4]  %20
  w[4:6]  %17
outputs:
  loss  %6
)");
}

TEST_CASE_METHOD(TiledHead, "logits that something else reads are still joined") {
  const ValueId logits = layer("head", ops::join_tiles(), tiles);
  program.output("scores", logits);
  add_loss(logits);
  ops::fuse_softmax_tiles(program);
  CHECK(text() == R"(
forward:
  head  %1 = dense(%x, w[0:4]) -> float32[2,4]
  head  %2 = softmax_tile(%1, %label, first_class=0, label_smoothing=0) -> float32[2,5]
  head  %3 = dense(%x, w[4:6]) -> float32[2,2]
  head  %4 = softmax_tile(%3, %label, first_class=4, label_smoothing=0) -> float32[2,5]
  head  %5 = join_tiles(%1, %3) -> float32[2,6]
  loss  %6 = concat(%2, %4) -> float32[2,10]
  loss  %7, %8, %9, %10, %11, %12 = merge_tiles(%6, %label) -> float32[2,1], float32[2,1], float32[2,1], float32[2,1], float32[2,1], float32[2,1]
outputs:
  scores  %5
  loss    %7
)");
}

TEST_CASE_METHOD(TiledHead, "a loss on an ordinary concatenation stays as it is") {
  add_loss(layer("head", ops::concat(), tiles));
  const std::string before = text();
  ops::fuse_softmax_tiles(program);
  CHECK(text() == before);
}

TEST_CASE_METHOD(SmallGraph, "mixed precision rounds activations once, and weights for each use") {
  const ValueId h = layer("act", ops::relu(), {dense("a", feed("x", {2, 3}), 4)});
  const ValueId y = dense("b", h, 5);
  program.output("y", y);
  add_gradients(y);
  ops::mix_precision(program, DType::bf16);
  CHECK(text() == R"(
forward:
  a    %1 = round(%x) -> bfloat16[2,3]
  a    %2 = round(a.w) -> bfloat16[4,3]
  a    %3 = dense(%1, %2) -> bfloat16[2,4]
  act  %4 = relu(%3) -> bfloat16[2,4]
  b    %5 = round(b.w) -> bfloat16[5,4]
  b    %6 = dense(%4, %5) -> bfloat16[2,5]
  b    %7 = widen(%6) -> float32[2,5]
backward:
  b    %8 = round(%dy) -> bfloat16[2,5]
  b    %9 = dense_weight_gradient(%8, %4) -> float32[5,4]
  b    %10 = round(b.w) -> bfloat16[5,4]
  b    %11 = dense_data_gradient(%8, %10) -> bfloat16[2,4]
  act  %12 = relu_gradient(%4, %11) -> bfloat16[2,4]
  a    %13 = dense_weight_gradient(%12, %1) -> float32[4,3]
contributions:
  a.w  %13
  b.w  %9
outputs:
  y  %7
)");
}

TEST_CASE_METHOD(SmallGraph, "the gradients from many tiles are summed in fp32") {
  const int tiles = GENERATE(4, 20);
  const ValueId h = dense("body", feed("x", {2, 3}), 4);
  ValueIds logits;
  for (int tile = 0; tile < tiles; ++tile) logits.push_back(dense("head", h, 5));
  add_gradients(layer("head", ops::join_tiles(), logits));
  ops::fuse_gradients(program);
  ops::mix_precision(program, DType::bf16);
  std::vector<DType> sums;
  for (const Node& node : program.nodes()) {
    if (node.op->name().starts_with("add")) sums.push_back(program.type(node.outputs[0]).dtype);
  }
  REQUIRE(std::ssize(sums) == tiles - 1);
  CHECK(std::ranges::count(sums, DType::bf16) == std::min(tiles - 1, 6));
  CHECK(sums.back() == (tiles == 4 ? DType::bf16 : DType::f32));
}

TEST_CASE_METHOD(SmallGraph,
                 "mixed precision widens for ops without a 16-bit form, and exempt layers") {
  const ValueId first = layer("act", ops::relu(), {feed("x", {2, 3})});
  const ValueId h = dense("a", first, 4);
  program.output("smooth", layer("tanh", ops::tanh(), {h}));
  program.output("exact", dense("exact", h, 5));
  ops::mix_precision(program, DType::f16, "exact");
  CHECK(text() == R"(
forward:
  act    %1 = relu(%x) -> float32[2,3]
  a      %2 = round(%1) -> float16[2,3]
  a      %3 = round(a.w) -> float16[4,3]
  a      %4 = dense(%2, %3) -> float16[2,4]
  tanh   %5 = widen(%4) -> float32[2,4]
  tanh   %6 = tanh(%5) -> float32[2,4]
  exact  %7 = widen(%4) -> float32[2,4]
  exact  %8 = dense(%7, exact.w) -> float32[2,5]
outputs:
  smooth  %6
  exact   %8
)");
}

}  // namespace
}  // namespace convoy
