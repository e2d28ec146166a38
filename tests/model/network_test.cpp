// Networks with named inputs.
#include "convoy/model/network.h"

#include "convoy/ops/ops.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

/// A network that is given images of 4x4x3, and 5 values as its side input "hint".
struct HintedNetwork {
  explicit HintedNetwork(const std::string& layers, const SideInput& hint = {.name = "hint"}) {
    Tree file = parse_toml(
        fmt::format("layers = [{}]",
                    replace_all(layers, "CONV", "type = 'conv', channels = 2, kernel = 1")),
        "net");
    Tree no_blocks = Tree::table();
    spec = read_network({file, "the network"}, no_blocks, {"model", {hint}});
    inputs = {{"input", builder.apply(ops::fill({2, 4, 4, 3}, 0), {})},
              {"hint", builder.apply(ops::fill({2, 5}, 0), {})}};
  }

  /// The number of input channels of each convolution.
  Shape channels_read() {
    open_network(spec)->apply(builder, inputs, {});
    Shape channels;
    for (const Variable& variable : graph.variables) {
      if (variable.shape.size() == 4) channels.push_back(variable.shape.back());
    }
    return channels;
  }

  Graph graph{.micro_batch = 2};
  Builder builder{graph, Mode::eval, 0};
  NetworkSpec spec;
  NetworkInputs inputs;
};

constexpr const char* three_convs = "{CONV}, {CONV, name = 'b'}, {type = 'upsample'}, {CONV}";

}  // namespace

TEST_CASE("a side input goes where the layers name it, and nowhere else") {
  CHECK(HintedNetwork("{CONV}, {type = 'concat', from = ['hint', 0]}, {CONV}").channels_read() ==
        Shape{3, 7});
  CHECK(HintedNetwork("{type = 'dense', units = 9, from = 'hint'}, {type = 'concat', from = "
                      "['input', 0]}, {CONV}")
            .channels_read() == Shape{12});
}

TEST_CASE("a side input that no layer names is joined where its task says") {
  CHECK(HintedNetwork(three_convs).channels_read() == Shape{8, 2, 2});
  CHECK(HintedNetwork(three_convs, {"hint", true}).channels_read() == Shape{3, 2, 7});
  CHECK(HintedNetwork(three_convs, {"hint", true, "b"}).channels_read() == Shape{3, 7, 2});
  CHECK(HintedNetwork("{CONV}, {CONV}", {"hint", true}).channels_read() == Shape{8, 2});
  CHECK_THROWS_WITH(HintedNetwork(three_convs, {"hint", true, "c", "job:7"}).channels_read(),
                    mentions("job:7") && mentions("no layer is named 'c'"));
}

TEST_CASE("a layer may take a side input's name") {
  CHECK(HintedNetwork("{CONV, name = 'hint'}, {CONV, from = 'hint'}").channels_read() ==
        Shape{8, 2});
}

TEST_CASE("wrong wiring of inputs is refused") {
  CHECK_THROWS_WITH(HintedNetwork("{type = 'concat', from = ['input', 'hnit']}"),
                    mentions("did you mean 'hint'"));
  CHECK_THROWS_WITH(HintedNetwork("{type = 'relu', from = 'hint'}"),
                    mentions("no layer reads the network's 'input'"));
  CHECK_THROWS_WITH(HintedNetwork("{CONV, name = 'input'}"), mentions("'input' is taken"));
}

TEST_CASE("features are what the head reads, or a named layer's output") {
  const auto shape_at = [](const char* layer) {
    HintedNetwork net("{CONV, name = 'a'}, {type = 'flatten'}, {type = 'dense', units = 3}");
    return net.builder.type(open_network(net.spec)->features(net.builder, net.inputs, layer)).shape;
  };
  CHECK(shape_at("") == Shape{2, 32});
  CHECK(shape_at("a") == Shape{2, 4, 4, 2});
  CHECK_THROWS_WITH(shape_at("z"), mentions("no layer is named 'z'"));
}
