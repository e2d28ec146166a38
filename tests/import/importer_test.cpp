// The importer, on graphs that are written in code.
#include "sketch.h"

using namespace convoy;
using namespace convoy::aten;

namespace {

using Names = std::vector<std::string>;
using Role = Sketch::Role;

std::string add_norm(Sketch& net, const std::string& x, const Shape& shape, bool training) {
  for (const char* name : {".weight", ".bias"}) net.store(net.module + name, {shape[1]});
  for (const char* name : {".running_mean", ".running_var"}) {
    net.store(net.module + name, {shape[1]}, Role::buffer);
  }
  return net.add("batch_norm",
                 {{"input", x},
                  {"weight", net.module + ".weight"},
                  {"bias", net.module + ".bias"},
                  {"running_mean", net.module + ".running_mean"},
                  {"running_var", net.module + ".running_var"},
                  {"training", training},
                  {"momentum", 0.1},
                  {"eps", 1e-5}},
                 shape);
}

void add_stochastic_depth(Sketch& net, int64_t batch, double divisor = 0.5) {
  const Shape column{batch, 1};
  std::string mask = net.add("empty", {{"size", column}}, column);
  mask = net.add("bernoulli_", {{"self", mask}, {"p", 0.5}}, column);
  mask = net.add("div_", {{"self", mask}, {"other", divisor}}, column);
  net.add("mul", {{"self", "x"}, {"other", mask}}, {batch, 3});
}

/// Writes 0.5 * the statistic of x along the batch to the buffer "level".
Sketch tracking(const std::string& statistic) {
  Sketch net({2, 3});
  net.store("level", {3}, Role::buffer);
  const std::string seen = net.add(statistic, {{"self", "x"}, {"dim", Shape{0}}}, {3});
  const std::string half = net.add("mul", {{"self", seen}, {"other", 0.5}}, {3});
  net.add("add_", {{"self", "level"}, {"other", half}}, {3});
  return net;
}

}  // namespace

TEST_CASE("a convolution, its norm and its ReLU become the program of such layers") {
  const Shape shape{2, 4, 5, 5};
  Sketch net({2, 4, 5, 5});
  net.module = "conv";
  net.store("conv.weight", {4, 4, 3, 3});
  net.store("spare", {7}).requires_grad = false;
  std::string y = net.add(
      "conv2d", {{"input", "x"}, {"weight", "conv.weight"}, {"padding", Shape{1, 1}}}, shape);
  net.module = "norm";
  net.add("no_such_op", {{"self", y}}, shape);
  y = add_norm(net, y, shape, true);
  net.module = "act";
  net.add("relu_", {{"self", y}}, shape);

  Bench bench;
  bench.builder.use.prefix = "net.";
  add_pass(bench.builder, {pt2::ArchivePtr(), &net},
           {bench.fed(counting(shape), channels_last(4))});
  CHECK(bench.ops() == Names{"conv", "batch_norm", "relu"});
  CHECK(transformed(bench.graph.layers, &LayerInfo::name) ==
        Names{"net.conv", "net.norm", "net.act"});
  const auto variable = [&](const char* name) {
    return bench.graph.variables.at(bench.graph.find_variable(name));
  };
  CHECK(variable("net.conv.weight").layout == Variable::Layout::filter);
  CHECK(variable("net.norm.running_var").rule != nullptr);
  CHECK(variable("net.spare").rule == nullptr);
  CHECK(net.reads == 0);

  Bench shorter;
  net.pass(shorter, counting(shape), {.last_module = "conv"});
  CHECK_FALSE(is_among("batch_norm", shorter.ops()));
}

TEST_CASE("tied parameters are one variable") {
  Sketch net({2, 2});
  net.store("a", {2});
  net.store("b", {2}).owner = "a";
  net.add("mul",
          {{"self", net.add("add", {{"self", "x"}, {"other", "b"}}, {2, 2})}, {"other", "a"}},
          {2, 2});
  Bench bench;
  CHECK(bench.run(net.pass(bench, counting({2, 2}))) == Floats{1, 6, 3, 10});
  CHECK(transformed(bench.graph.variables, &Variable::name) == Names{"a"});
}

TEST_CASE("a write reaches every view of its memory, and no copy") {
  Sketch net({2, 3});
  const std::string turned = net.add("t", {{"self", "x"}}, {3, 2});
  net.own.graph.tensors[turned].strides = {1, 3};
  const std::string view = net.add("reshape", {{"self", "x"}, {"shape", Shape{6}}}, {6});
  const std::string copy = net.add("reshape", {{"self", turned}, {"shape", Shape{6}}}, {6});
  const std::string column = net.add("select", {{"self", turned}, {"dim", 0}, {"index", 1}}, {2});
  net.add("add_", {{"self", column}, {"other", 10}}, {2});
  const std::string ends = net.add("slice", {{"self", view}, {"dim", 0}, {"step", 5}}, {2});
  net.add("fill_", {{"self", ends}, {"value", -1}}, {2});
  net.add("mul_", {{"self", net.add("diagonal", {{"self", "x"}}, {2})}, {"other", 2}}, {2});
  net.add("cat", {{"tensors", list_of({value_argument(view), value_argument(copy)})}}, {12});
  CHECK(net.run(counting({2, 3})) == Floats{-2, 11, 2, 3, 28, -1, 0, 3, 1, 4, 2, 5});
}

TEST_CASE("all unsupported nodes are listed at once, with their places") {
  Sketch net({2, 3});
  net.module = "first";
  std::string y = net.add("no_such_op", {{"self", "x"}}, {2, 3});
  net.module = "second";
  y = net.add("relu", {{"self", y}}, {3, 2});
  net.add("nor_this_", {{"self", y}}, {3, 2});
  CHECK(unsupported_ops(net).size() == 3);
  CHECK_THROWS_WITH(net.run(counting({2, 3})),
                    mentions("no_such_op in 'first' (net.py:1): convoy lacks this op") &&
                        mentions("relu in 'second' (net.py:2)") &&
                        mentions("where the export has floats of 3x2") && mentions("nor_this_"));
}

TEST_CASE("a dynamic export computes its sizes, within its range") {
  Sketch net({2, 3});
  net.own.batches = {2, 5};
  net.own.graph.tensors["x"].is_symbolic[0] = true;
  const std::string size = net.add("sym_size", {{"self", "x"}, {"dim", 0}}, {});
  const std::string count = net.add("_operator.mul", {{"a", size}, {"b", 3}}, {});
  const std::string flat =
      net.add("view", {{"self", "x"}, {"size", list_of({value_argument(count)})}}, {6});
  const std::string y = net.add("add", {{"self", flat}, {"other", size}}, {6});
  for (const std::string& name : {flat, y}) net.own.graph.tensors[name].is_symbolic[0] = true;
  CHECK(allowed_batches(net) == Range{1, 5});
  CHECK(net.run(counting({1, 3})) == Floats{1, 2, 3});
  CHECK(net.run(counting({4, 3})) == floats_of(counting({12}, 4)));
  CHECK_THROWS_WITH(net.run(counting({5, 3})), mentions("batches of 1 to 4"));
  CHECK_THROWS_WITH(net.run(counting({2, 4})), mentions("'x' was exported as 2x3"));
}

TEST_CASE("another dynamic axis keeps to its exported range") {
  Sketch net({2, 3});
  const std::string y = net.add("relu", {{"self", "x"}}, {2, 3});
  for (const char* name : {"x", y.c_str()}) net.own.graph.tensors[name].is_symbolic[1] = true;
  net.own.inputs[0].extents = {{2, 3}, {2, 5}};
  CHECK(net.run(counting({2, 4})) == floats_of(counting({2, 4})));
  CHECK_THROWS_WITH(net.run(counting({2, 5})), mentions("for 2 to 4 on axis 1"));
}

TEST_CASE("a module that is called twice gives two layers") {
  Sketch net({2, 3});
  std::string y = "x";
  for (const char* module : {"act", "other", "act"}) {
    net.module = module;
    y = net.add("tanh", {{"self", y}}, {2, 3});
  }
  Bench bench;
  net.pass(bench, counting({2, 3}));
  CHECK(transformed(bench.graph.layers, &LayerInfo::name) == Names{"act", "other", "act@1"});
}

TEST_CASE("a static export grows only the sizes that are its batch") {
  const int64_t n = GENERATE(1, 2);
  Sketch net({n, 4});
  net.store("token", {1, 1, 2});
  const std::string rows = net.add("view", {{"self", "x"}, {"size", Shape{n, 2, 2}}}, {n, 2, 2});
  const std::string token =
      net.add("expand", {{"self", "token"}, {"size", Shape{n, -1, -1}}}, {n, 1, 2});
  const std::string ones = net.add("ones", {{"size", Shape{n, 1, 2}}}, {n, 1, 2});
  const pt2::Argument parts = list_of(transformed(Names{token, rows, ones}, value_argument));
  const std::string all = net.add("cat", {{"tensors", parts}, {"dim", 1}}, {n, 4, 2});
  const std::string merged =
      net.add("view", {{"self", all}, {"size", Shape{4 * n, 2}}}, {4 * n, 2});
  net.add("view", {{"self", merged}, {"size", Shape{n, 8}}}, {n, 8});
  CHECK(allowed_batches(net).size() > 1000);
  CHECK(net.run(counting({3, 4})) ==
        Floats{1, 2, 0, 1, 2, 3, 1, 1, 1, 2, 4, 5, 6, 7, 1, 1, 1, 2, 8, 9, 10, 11, 1, 1});
}

TEST_CASE("PyTorch's static exports give a larger batch what they give its parts") {
  const int64_t n = GENERATE(1, 2);
  const pt2::ArchivePtr archive = pt2::open_archive(
      Path(CONVOY_SOURCE_DIR) / fmt::format("tests/fixtures/modules/special/batch_of_{}.pt2", n));
  const auto run = [&](const Tensor& x) {
    Bench bench(Mode::train, x.size(0));
    return bench.run(add_pass(bench.builder, archive, {bench.fed(x)}).at(0).tensor);
  };
  const Tensor x = map(ops::sin(), {counting({6, 8})});
  Floats parts;
  for (int64_t first = 0; first < 6; first += n)
    append(parts, run(slice(x, 0, {first, first + n})));
  CHECK(relative_error(run(x), parts) < 1e-5);
}

TEST_CASE("in a static export each sample keeps noise of its own") {
  const int64_t n = GENERATE(1, 2);
  Sketch net({n, 3});
  add_stochastic_depth(net, n);
  Bench bench(Mode::train, 3);
  const Tensor y = net.pass(bench, full({3, 3}, 1), {.stored_draws = Tensors{{{3, 1}, {1, 0, 1}}}});
  CHECK(bench.run(y) == Floats{2, 2, 2, 0, 0, 0, 2, 2, 2});
}

TEST_CASE("a static export that mixes or tells apart its samples keeps its batch") {
  Sketch net({2, 2});
  SECTION("a sum") {
    net.add("sum", {{"self", "x"}}, {});
  }
  SECTION("a softmax") {
    net.add("softmax", {{"self", "x"}, {"dim", 0}}, {2, 2});
  }
  SECTION("one sample") {
    net.add("select", {{"self", "x"}, {"dim", 0}, {"index", 0}}, {2});
  }
  SECTION("a division by the batch's size") {
    net.add("div", {{"self", "x"}, {"other", 2}}, {2, 2});
  }
  SECTION("a product with its inverse") {
    net.add("mul", {{"self", "x"}, {"other", 0.5}}, {2, 2});
  }
  SECTION("pairs") {
    net.add("matmul", {{"self", "x"}, {"other", net.add("t", {{"self", "x"}}, {2, 2})}}, {2, 2});
  }
  SECTION("a parameter or a constant for each sample") {
    net.store("own", {2, 2}, GENERATE(Role::parameter, Role::constant));
    net.add("add", {{"self", "x"}, {"other", "own"}}, {2, 2});
  }
  CHECK(allowed_batches(net) == Range{2, 3});
  CHECK_NOTHROW(net.run(counting({2, 2})));
  CHECK_THROWS_WITH(net.run(counting({4, 2})),
                    mentions("Set micro_batch = 2") && mentions("net.py"));
}

TEST_CASE("evaluation drops stochastic depth, and refuses other noise") {
  Sketch net({2, 3});
  SECTION("stochastic depth") {
    add_stochastic_depth(net, 2);
    CHECK_NOTHROW(require_trainable(net, false));
    Bench bench(Mode::eval);
    CHECK(bench.run(net.pass(bench, counting({2, 3}))) == floats_of(counting({2, 3})));
    CHECK(bench.ops().empty());
  }
  SECTION("a mask of another scale") {
    add_stochastic_depth(net, 2, 0.25);
    CHECK_THROWS_WITH(require_trainable(net, false), mentions("save_module"));
    CHECK_NOTHROW(require_trainable(net, true));
  }
}

TEST_CASE("a plain export in evaluation mode is refused, unless its norms are frozen on purpose") {
  Sketch net({2, 3});
  net.module = "norm";
  SECTION("by a norm") {
    const std::string y = add_norm(net, "x", {2, 3}, false);
    CHECK_THROWS_WITH(require_trainable(net, false),
                      mentions("batch_norm in 'norm'") && mentions("model.train()"));
    SECTION("its weight is frozen") {
      net.own.stored["norm.weight"].requires_grad = false;
    }
    SECTION("another norm trains") {
      net.module = "other";
      add_norm(net, y, {2, 3}, true);
    }
    CHECK_NOTHROW(require_trainable(net, false));
  }
  SECTION("by stochastic depth that does nothing") {
    net.add("relu", {{"self", "x"}}, {2, 3});
    CHECK_NOTHROW(require_trainable(net, false));
    net.own.modules = {"block.stochastic_depth"};
    CHECK_THROWS_WITH(require_trainable(net, false),
                      mentions("'block.stochastic_depth' drops nothing"));
  }
}

TEST_CASE("a buffer that the graph writes is averaged over micro-batches where that is right") {
  Bench bench(Mode::train, 2, 4);
  SECTION("a mean, in two passes") {
    const Sketch net = tracking("mean");
    net.pass(bench, counting({2, 3}));
    net.pass(bench, counting({2, 3}));
    CHECK(bench.run(bench.builder.last_observed(0)) == Floats{2.5, 4.5, 6.5});
    CHECK_THROWS_WITH(require_trainable(net, false), mentions("writes to the buffer 'level'"));
  }
  SECTION("a sum or a maximum") {
    const Sketch net = tracking(GENERATE("sum", "amax"));
    CHECK_THROWS_WITH(net.pass(bench, counting({2, 3})), mentions("micro_batch = batch"));
    CHECK_NOTHROW(net.run(counting({2, 3})));
  }
  SECTION("a parameter") {
    Sketch net = tracking("mean");
    net.own.stored["level"].role = Role::parameter;
    CHECK_THROWS_WITH(net.pass(bench, counting({2, 3})), mentions("only the optimizer"));
  }
}
