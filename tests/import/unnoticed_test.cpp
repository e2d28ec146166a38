// Differences from PyTorch that no stored batch would show.
#include <bit>
#include <cmath>

#include "convoy/graph/faults.h"
#include "import/sample_mixing.h"
#include "sketch.h"

using namespace convoy;
using namespace convoy::aten;

namespace {

/// Its input holds integers, and it has a table of 3 x 2.
Sketch lookup_in_table(const std::string& op, const std::vector<Given>& arguments, const Shape& y) {
  Sketch net({2, 2});
  net.own.graph.tensors.at("x").scalar = Scalar::integer;
  net.store("table", {3, 2});
  net.module = "codes";
  net.add(op, arguments, y);
  return net;
}

float faults_of(const Sketch& net, std::vector<double> indices, bool is_text = false) {
  Bench bench;
  if (is_text) bench.builder.feed({field::tokens, {2}, DType::i32});
  net.pass(bench, {{2, 2}, std::move(indices), Scalar::integer});
  const Contribution count = bench.builder.program().contributions().at(0);
  const Variable& fault = bench.graph.variables.at(count.variable);
  REQUIRE(is_fault(fault));
  CHECK_THAT(message_of_fault(fault), mentions("in 'codes' (net.py:1) got an index outside"));
  bench.builder.program().output("count", count.value);
  return bench.run(count.value)[0];
}

/// What the graph gives in 16 bits, if `x` comes from a product.
Floats in_half(const Sketch& net, const Tensor& x, DType type) {
  Bench bench;
  Builder& builder = bench.builder;
  const Tensor rounded = matmul(bench.fed(reshape(x, {-1, 1})), bench.fed(full({1, 1}, 1)));
  const Tensors inputs{reshape(rounded, x.shape())};
  const ValueId y = add_pass(builder, {pt2::ArchivePtr(), &net}, inputs)[0].tensor.value(builder);
  builder.program().output("y", y);
  ops::mix_precision(builder.program(), type);
  return bench.run(y);
}

}  // namespace

TEST_CASE("an index outside its axis is a fault") {
  const std::vector<Given> along{{"self", "table"}, {"dim", 0}, {"index", "x"}};
  for (const Sketch& net :
       {lookup_in_table("embedding", {{"weight", "table"}, {"indices", "x"}}, {2, 2, 2}),
        lookup_in_table("gather", along, {2, 2}), lookup_in_table("index_select", along, {4, 2}),
        lookup_in_table("one_hot", {{"self", "x"}, {"num_classes", 3}}, {2, 2, 3})}) {
    CHECK(faults_of(net, {0, 1, 2, 0}) == 0);
    CHECK(faults_of(net, {0, 3, -1, 2}) == 2);
    CHECK(faults_of(net, {0, 3, -1, 2}, true) == 1);  // -1 pads a text.
  }
  const Sketch net = lookup_in_table(
      "index", {{"self", "table"}, {"indices", list_of({value_argument("x")})}}, {2, 2, 2});
  CHECK(faults_of(net, {-3, -1, 2, 0}) == 0);
  CHECK(faults_of(net, {-4, 3, 2, 0}) == 2);
}

TEST_CASE("attention over windows drops other scores in each window of a batch") {
  for (const Shape& shape : {Shape{6, 2, 8, 4}, Shape{6, 8, 4}, Shape{5, 2, 8, 4}}) {
    Sketch net({2, 1});
    const std::string zeros = net.add("zeros", {{"size", shape}}, shape);
    const std::string row = net.add("arange", {{"end", 8}}, {8});
    const std::string column = net.add("view", {{"self", row}, {"size", Shape{8, 1}}}, {8, 1});
    const std::string values = net.add("add", {{"self", zeros}, {"other", column}}, shape);
    net.add("scaled_dot_product_attention",
            {{"query", zeros}, {"key", zeros}, {"value", values}, {"dropout_p", 0.5}}, shape);
    std::set<Floats> heads;
    for (const uint32_t first : {0, 2}) {
      Bench bench;
      const ValueId y = net.pass(bench, counting({2, 1})).value(bench.builder);
      CHECK(is_among(std::string("attention"), bench.ops()));
      bench.feeds[bench.builder.slot_info()] = {0, std::bit_cast<float>(first)};
      const Floats all = bench.run(y);
      for (auto head = all.begin(); head != all.end(); head += 32) heads.emplace(head, head + 32);
    }
    CHECK(std::ssize(heads) == 2 * element_count(shape) / 32);
  }
}

TEST_CASE("distances, probabilities and angles keep fp32 in mixed precision") {
  Sketch distances({2, 2});
  distances.add("cdist", {{"x1", "x"}, {"x2", "x"}, {"compute_mode", 1}}, {2, 2});
  CHECK(in_half(distances, {{2, 2}, {101, 77, 101, 78}}, DType::bf16) == Floats{0, 1, 1, 0});

  Sketch logarithms({2, 2});
  const std::string p = logarithms.add("softmax", {{"self", "x"}, {"dim", 1}}, {2, 2});
  const std::string sum = logarithms.add("add", {{"self", p}, {"other", 1e-8}}, {2, 2});
  logarithms.add("log", {{"self", sum}}, {2, 2});
  CHECK(std::abs(in_half(logarithms, {{2, 2}, {0, 40, 0, 0}}, DType::f16)[0] + 18.42F) < 0.01F);

  Bench bench;
  const ValueId angles =
      matmul(bench.fed({{2, 1}, {1001, 1003}}), counting({1, 2}, 1)).value(bench.builder);
  bench.builder.program().output("y", angles);
  ops::mix_precision(bench.builder.program(), DType::bf16);
  CHECK(bench.run(angles) == Floats{1001, 2002, 1003, 2006});
}

TEST_CASE("ops that combine samples in evaluation are found") {
  const bool is_dynamic = GENERATE(false, true);
  const auto place_of = [&](const char* op, const std::vector<Given>& arguments, const Shape& y) {
    Sketch net({4, 3});
    net.own.graph.tensors.at("x").is_symbolic[0] = is_dynamic;
    if (is_dynamic) net.own.batches = {2, 100};
    net.store("mean", {3}, Sketch::Role::buffer);
    net.store("matrix", {3, 3});
    net.add(op, arguments, y);
    return where_samples_mix(net, 0);
  };
  CHECK(place_of("softmax", {{"self", "x"}, {"dim", 0}}, {4, 3}) == "softmax (net.py:1)");
  CHECK(place_of("mean", {{"self", "x"}}, {}) == "mean (net.py:1)");
  CHECK(place_of("batch_norm", {{"input", "x"}}, {4, 3}) == "batch_norm (net.py:1)");
  CHECK(place_of("softmax", {{"self", "x"}, {"dim", 1}}, {4, 3}).empty());
  CHECK(place_of("matmul", {{"self", "x"}, {"other", "matrix"}}, {4, 3}).empty());
  CHECK(
      place_of("batch_norm", {{"input", "x"}, {"running_mean", "mean"}, {"training", true}}, {4, 3})
          .empty());
}
