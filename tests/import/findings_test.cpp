// Nodes that no export holds. What the fuzz target "pt2_rows" finds goes here.
#include "sketch.h"

namespace convoy::aten {
namespace {

/// Why the graph's one failing node is refused.
std::string cause_in(const Sketch& net) {
  const std::vector<UnsupportedOp> failures = unsupported_ops(net);
  return failures.size() == 1 ? failures[0].cause : "";
}

std::string cause_of(const std::string& op, const Shape& x, const std::vector<Given>& arguments) {
  Sketch net(x);
  net.add(op, arguments, x);
  return cause_in(net);
}

}  // namespace

TEST_CASE("a norm's shape must be that of its last axes") {
  CHECK_THAT(cause_of("rms_norm", {2}, {{"input", "x"}, {"normalized_shape", Shape{-1}}}),
             mentions("does not end in"));
  CHECK_THAT(cause_of("rms_norm", {1, int64_t{1} << 33}, {{"input", "x"}}), mentions("more than"));
}

TEST_CASE("differences are not taken without end") {
  CHECK_THAT(cause_of("diff", {1, 65536}, {{"self", "x"}, {"n", 1 << 30}}), mentions("at most"));
}

TEST_CASE("adaptive pooling lists no billions of positions") {
  CHECK_THAT(cause_of("adaptive_avg_pool1d", {1, 1, int64_t{1} << 33},
                      {{"self", "x"}, {"output_size", Shape{7}}}),
             mentions("the limit is"));
}

TEST_CASE("a tensor without elements has chunks") {
  Sketch net({0});
  net.add("chunk", {{"self", "x"}, {"chunks", 1}}, {0});
  CHECK(unsupported_ops(net).empty());
}

TEST_CASE("nothing is written to an axis without elements") {
  Sketch net({4});
  const std::string none = net.add("zeros", {{"size", Shape{0}}}, {0});
  net.add("index_put",
          {{"self", none}, {"indices", list_of({value_argument("x")})}, {"values", "x"}}, {0});
  CHECK_THAT(cause_in(net), mentions("without elements"));
}

}  // namespace convoy::aten
