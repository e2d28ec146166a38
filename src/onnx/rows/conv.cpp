// Convolutions and pools, which ONNX has channels first.
#include <cmath>
#include <utility>

#include "call.h"

namespace convoy::onnx {
namespace {

/// One entry for each spatial axis.
struct Sliding {
  explicit Sliding(Call& call)
      : kernel(call.integers("kernel")),
        stride(call.integers("stride")),
        dilation(call.integers("dilation")),
        before(call.integers("padding")),
        after(before) {
    dilation.resize(kernel.size(), 1);
  }

  int64_t span(size_t i) const { return dilation[i] * (kernel[i] - 1) + 1; }
  /// How many positions so many windows cover, without the padding.
  int64_t covered(size_t i, int64_t windows) const {
    return (windows - 1) * stride[i] + span(i) - before[i] - after[i];
  }

  Attributes attributes() const {
    Integers pads = before;
    append(pads, after);
    Attributes all{{"kernel_shape", kernel}, {"strides", stride}, {"pads", pads}};
    if (element_count(dilation) > 1) all.push_back({"dilations", dilation});
    return all;
  }

  Integers kernel;
  Integers stride;
  Integers dilation;
  Integers before;
  Integers after;
};

/// A filter's axes move as an image's do.
Tensor slide_window(Call& call, const char* op, const Tensors& operands,
                    const Attributes& attributes) {
  const Names inputs =
      transformed(operands, [](const Tensor& x) { return x.in(channels_first(x.rank())); });
  const Shape& shape = call.output_shape();
  return tensor_of(call.draft, call.draft.add(op, inputs, attributes), shape,
                   channels_first(shape.size()));
}

Tensor conv_row(Call& call) {
  Attributes attributes = Sliding(call).attributes();
  attributes.push_back({"group", call.integer("groups", 1)});
  return slide_window(call, "Conv", call.inputs(), attributes);
}

Tensor conv_transpose_row(Call& call) {
  const Tensors inputs = call.inputs();
  const Sliding window(call);
  Integers extra;
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    extra.push_back(call.output_shape()[i + 1] - window.covered(i, inputs[0].shape[i + 1]));
  }
  Attributes attributes = window.attributes();
  append(attributes, Attributes{{"group", call.integer("groups", 1)}, {"output_padding", extra}});
  return slide_window(call, "ConvTranspose", inputs, attributes);
}

/// Runtimes disagree on the last window of ceil_mode, so it gets more padding instead. They take
/// only padding that is less than the kernel, and beyond that x itself is padded with `outside`.
Tensor input_of_pool(Call& call, Sliding& window, float outside) {
  call.ignore({"ceil_mode"});
  Tensor x = call.input(0);
  for (int64_t i = 0; i < std::ssize(window.kernel); ++i) {
    const int64_t lacking = window.covered(i, call.output_shape()[i + 1]) - x.size(i + 1);
    window.after[i] += std::max<int64_t>(lacking, 0);
    if (window.after[i] < window.kernel[i]) continue;
    x = pad(x, i + 1, std::exchange(window.before[i], 0), std::exchange(window.after[i], 0),
            outside);
  }
  return x;
}

Tensor average_pool_row(Call& call) {
  Sliding window(call);
  const Tensor x = input_of_pool(call, window, 0);
  Attributes attributes = window.attributes();
  attributes.push_back({"count_include_pad", int64_t{1}});
  return slide_window(call, "AveragePool", {x}, attributes);
}

/// ONNX counts a maximum's place through all of x, and the op through its window.
Tensor winning_taps(Tensor places, const Shape& x, const Sliding& window) {
  Draft& draft = *places.draft;
  const auto number = [&](int64_t value) { return indices(draft, {value}); };
  Tensor taps = number(0);
  int64_t weight = 1;
  for (int64_t i = std::ssize(window.kernel) - 1; i >= 0; --i) {
    Integers starts(places.size(i + 1));
    for (int64_t o = 0; o < std::ssize(starts); ++o) {
      starts[o] = o * window.stride[i] - window.before[i];
    }
    Shape aligned(x.size() - i - 1, 1);
    aligned[0] = std::ssize(starts);
    const Tensor position = map("Mod", {places, number(x[i + 1])});
    const Tensor offset = position - reshape(indices(draft, starts), aligned);
    const Tensor tap = offset / number(window.dilation[i]);
    taps = taps + tap * number(weight);
    places = places / number(x[i + 1]);
    weight *= window.kernel[i];
  }
  return taps;
}

Tensor max_pool_row(Call& call) {
  Sliding window(call);
  const Tensor x = input_of_pool(call, window, -INFINITY);
  // Places would keep runtimes from their fast kernels, so they get a node of their own, which is
  // dropped if nothing reads it.
  const Order order = channels_first(x.rank());
  const Names both = call.draft.add_with_outputs(2, "MaxPool", {x.in(order)}, window.attributes());
  Tensor places = tensor_of(call.draft, both[1], call.output_shape(), order);
  places.type = Type::i64;
  call.further_outputs = {winning_taps(places, x.shape, window)};
  return slide_window(call, "MaxPool", {x}, window.attributes());
}

}  // namespace

Rows conv_rows() {
  return {{"conv", conv_row},
          {"conv_transpose", conv_transpose_row},
          {"max_pool", max_pool_row},
          {"average_pool", average_pool_row}};
}

}  // namespace convoy::onnx
