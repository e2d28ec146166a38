// What a stored batch cannot show of the rows: their noise, 16-bit forms and refusals.
#include <cmath>

#include "convoy/kernels/step_inputs.h"
#include "sketch.h"

using namespace convoy;
using namespace convoy::aten;

namespace {

/// What the graph gives for a micro-batch at this place in training.
Floats drawn_by(const Sketch& net, kernels::SlotInfo slot = {}) {
  const Shape shape = net.own.graph.tensors.at("x").shape;
  Bench bench(Mode::train, shape[0]);
  const ValueId y = net.pass(bench, counting(shape)).value(bench.builder);
  const ValueId info = bench.builder.slot_info();
  GuardedRun run(bench.builder.program(), make_cpu_engine(1));
  for (const auto& [feed, values] : bench.feeds) run.set(feed, values);
  run.set(info, std::vector{slot});
  run.run();
  return run.get(y);
}

Sketch one_node(const Shape& x, const std::string& op, const std::vector<Given>& arguments,
                const Shape& y, Scalar scalar = Scalar::real) {
  Sketch net(x);
  net.own.graph.tensors.at(net.add(op, arguments, y)).scalar = scalar;
  return net;
}

void check_moments(const Floats& values, double mean, double deviation) {
  const auto count = static_cast<double>(values.size());
  double sum = 0;
  double squares = 0;
  for (const double value : values) {
    sum += value;
    squares += (value - mean) * (value - mean);
  }
  CHECK(std::abs(sum / count - mean) < 4 * deviation / std::sqrt(count));
  CHECK(std::abs(std::sqrt(squares / count) / deviation - 1) < 0.05);
}

}  // namespace

TEST_CASE("each random op draws from its distribution") {
  const Shape shape{4, 2500};
  const auto draw = [&](const std::string& op, std::vector<Given> arguments) {
    arguments.insert(arguments.begin(), {"self", "x"});
    return drawn_by(one_node(shape, op, arguments, shape));
  };
  check_moments(draw("rand_like", {}), 0.5, std::sqrt(1.0 / 12));
  check_moments(draw("uniform_", {{"from", -2.0}, {"to", 4.0}}), 1, std::sqrt(3));
  check_moments(draw("randn_like", {}), 0, 1);
  check_moments(draw("normal_", {{"mean", 3.0}, {"std", 0.5}}), 3, 0.5);
  check_moments(draw("exponential_", {{"lambd", 4.0}}), 0.25, 0.25);
  check_moments(draw("bernoulli_", {{"p", 0.2}}), 0.2, 0.4);
  check_moments(draw("bernoulli_", {}), 0.5, 0.5);
  const Floats integers = draw("randint_like", {{"low", -1}, {"high", 2}});
  CHECK(std::set(integers.begin(), integers.end()) == std::set<float>{-1, 0, 1});
  check_moments(integers, 0, std::sqrt(2.0 / 3));

  // The weights of the three classes are 0, 1 and 2.
  const std::vector<Given> choice{{"self", "x"}, {"num_samples", 9000}, {"replacement", true}};
  check_moments(drawn_by(one_node({1, 3}, "multinomial", choice, {1, 9000}, Scalar::integer)),
                5.0 / 3, std::sqrt(2.0) / 3);

  const Floats shuffled =
      drawn_by(one_node({2, 1}, "randperm", {{"n", 37}}, {37}, Scalar::integer));
  CHECK(std::ranges::is_permutation(shuffled, floats_of(counting({37}))));
  CHECK(!std::ranges::is_sorted(shuffled));
}

TEST_CASE("a sample's noise follows from its place in the batch, the step and the node") {
  const auto noise_for = [](int64_t samples) {
    return one_node({samples, 5}, "randn_like", {{"self", "x"}}, {samples, 5});
  };
  const Floats all = drawn_by(noise_for(4));
  CHECK(std::set(all.begin(), all.end()).size() == all.size());
  CHECK(drawn_by(noise_for(2), {.first_sample = 2}) == Floats(all.begin() + 10, all.end()));
  CHECK(drawn_by(noise_for(4), {.step = 1}) != all);
  Sketch twice = noise_for(4);
  twice.add("randn_like", {{"self", "x"}}, {4, 5});
  CHECK(drawn_by(twice) != all);
}

TEST_CASE("micro-batches share no noise, whatever its shape") {
  for (const Shape& shape : {Shape{}, Shape{7, 3}, Shape{6, 3}}) {
    const Sketch net = one_node({2, 1}, "rand", {{"size", shape}}, shape);
    Floats both = drawn_by(net);
    append(both, drawn_by(net, {.first_sample = 2}));
    CHECK(std::set(both.begin(), both.end()).size() == both.size());
  }
}

TEST_CASE("positions stay exact in mixed precision") {
  const Shape shape{1, 1500};
  std::vector<double> scores(shape[1]);
  scores[1029] = 1;
  for (const char* op : {"argmax", "argsort"}) {
    const bool sorts = op == std::string("argsort");
    const Sketch net = one_node(shape, op, {{"self", "x"}, {"dim", 1}, {"descending", true}},
                                sorts ? shape : Shape{1}, Scalar::integer);
    Bench bench;
    Builder& builder = bench.builder;
    const Tensor x = matmul(bench.fed(full({1, 1}, 1)), bench.fed({shape, scores}));
    const ValueId y = add_pass(builder, {pt2::ArchivePtr(), &net}, {x})[0].tensor.value(builder);
    builder.program().output("y", y);
    ops::mix_precision(builder.program(), DType::bf16);
    CHECK(bench.run(y)[0] == 1029);
  }
}

TEST_CASE("a label that is neither a class nor ignored makes the loss NaN") {
  for (const char* op : {"cross_entropy_loss", "nll_loss_nd"}) {
    Sketch net({4, 3});
    net.own.graph.inputs.emplace_back("labels");
    net.own.inputs.push_back({"labels", "labels"});
    net.own.graph.tensors["labels"] = {{4}, std::vector<bool>(1), Scalar::integer, "int64"};
    net.add(op, {{"self", "x"}, {"target", "labels"}, {"reduction", 0}}, {4});
    Bench bench(Mode::train, 4);
    const Tensors inputs{bench.fed(counting({4, 3}, 1)),
                         bench.fed({{4}, {2, 3, -1, -100}, Scalar::integer})};
    const Floats losses =
        bench.run(add_pass(bench.builder, {pt2::ArchivePtr(), &net}, inputs)[0].tensor);
    CHECK(std::abs(losses[0]) > 0.4F);
    CHECK(std::isnan(losses[1]));
    CHECK(std::isnan(losses[2]));
    CHECK(losses[3] == 0);
  }
}

TEST_CASE("rows refuse the forms that they cannot compute, with the fix") {
  const Shape shape{2, 3};
  const auto refuses = [&](const std::string& op, std::vector<Given> arguments, const char* fix) {
    arguments.insert(arguments.begin(), {"self", "x"});
    CHECK_THROWS_WITH(one_node(shape, op, arguments, shape).run(counting(shape)), mentions(fix));
  };
  refuses("one_hot", {}, "give num_classes");
  refuses("__and__", {{"other", "x"}}, "convert the operands with .bool()");
  refuses("rrelu", {{"training", true}}, "use LeakyReLU");
  refuses("linalg_matrix_norm", {{"ord", 2}}, "only ord='fro'");
  refuses("randint_like", {{"high", 1 << 30}}, "at most 24 bits");
  refuses("chunk", {{"chunks", 0}}, "must be at least 1");

  Sketch masked(shape);
  const std::string mask = masked.add("gt", {{"self", "x"}, {"other", 0}}, shape);
  masked.own.graph.tensors.at(mask).scalar = Scalar::boolean;
  masked.add("index", {{"self", "x"}, {"indices", list_of({value_argument(mask)})}}, {5});
  CHECK_THROWS_WITH(masked.run(counting(shape)), mentions("use torch.where"));
}
