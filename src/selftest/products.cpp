// Convolutions and dense layers, which the vendors' libraries mostly compute.
#include "cases.h"
#include "windows.h"

namespace convoy::selftest {
namespace {

struct Linear {
  Operand x;
  Operand w;
  Operand bias;
  int64_t inputs;  ///< Channels.
  int64_t groups;
};

/// y[row, o] = bias[o] + the sum of w[o, tap, i] x[input row, i] over the row's contacts, and over
/// the channels i in the group of o. Each term also gives its part of the gradients.
void expect_linear(OpTrial& trial, ValueId result, const Linear& layer,
                   const std::vector<std::vector<Contact>>& contacts) {
  const Operand dy = trial.differentiate(result);
  const int64_t outputs = layer.bias.size();
  const int64_t width = layer.inputs / layer.groups;
  const int64_t taps = layer.w.size() / (outputs * width);
  Numbers y(dy.size());
  Numbers dx(layer.x.size());
  Numbers dw(layer.w.size());
  Numbers dbias(outputs);
  for (int64_t element = 0; element < dy.size(); ++element) {
    const int64_t o = element % outputs;
    const int64_t group = o / (outputs / layer.groups);
    const double gradient = dy[element];
    double sum = layer.bias[o];
    for (const Contact& contact : contacts[element / outputs]) {
      const int64_t x_first = contact.input_row * layer.inputs + group * width;
      const int64_t w_first = (o * taps + contact.tap) * width;
      for (int64_t i = 0; i < width; ++i) {
        sum += layer.w[w_first + i] * layer.x[x_first + i];
        dx[x_first + i] += gradient * layer.w[w_first + i];
        dw[w_first + i] += gradient * layer.x[x_first + i];
      }
    }
    y[element] = sum;
    dbias[o] += gradient;
  }
  trial.expect("y", result, std::move(y));
  trial.expect_gradient("dx", layer.x, std::move(dx));
  trial.expect_gradient("dweight", layer.w, std::move(dw));
  trial.expect_gradient("dbias", layer.bias, std::move(dbias));
}

void check_conv(OpTrial& trial, const Shape& x, int64_t outputs, const ops::Window& window,
                int64_t groups) {
  Shape filter = window.kernel;
  filter.insert(filter.begin(), outputs);
  filter.push_back(x.back() / groups);
  const Linear layer{trial.operand(x), trial.operand(filter), trial.operand({outputs}), x.back(),
                     groups};
  const ValueId y = trial.program().apply(ops::conv(window, groups, /*has_bounded_input=*/true),
                                          {layer.x.id, layer.w.id, layer.bias.id});
  expect_linear(trial, y, layer, find_contacts(x, window));
}

/// Its contacts are those of the convolution from its output to its input, turned around.
void check_conv_transpose(OpTrial& trial, const Shape& x, int64_t outputs,
                          const ops::Window& window) {
  Shape filter = window.kernel;
  filter.insert(filter.begin(), x.back());
  filter.push_back(outputs);
  const Operand input = trial.operand(x);
  const Operand w = trial.operand(filter);
  const ValueId result = trial.program().apply(
      ops::conv_transpose(window, Shape(x.size() - 2, 0), 1, /*has_bounded_input=*/true),
      {input.id, w.id});
  const auto contacts = find_contacts(trial.program().type(result).shape, window);
  const Operand dy = trial.differentiate(result);
  const int64_t taps = element_count(window.kernel);
  Numbers y(dy.size());
  Numbers dx(input.size());
  Numbers dw(w.size());
  for (int64_t i = 0; i < input.size(); ++i) {
    for (const Contact& contact : contacts[i / x.back()]) {
      for (int64_t o = 0; o < outputs; ++o) {
        const int64_t k = (i % x.back() * taps + contact.tap) * outputs + o;
        const int64_t element = contact.input_row * outputs + o;
        y[element] += w[k] * input[i];
        dx[i] += w[k] * dy[element];
        dw[k] += input[i] * dy[element];
      }
    }
  }
  trial.expect("y", result, std::move(y));
  trial.expect_gradient("dx", input, std::move(dx));
  trial.expect_gradient("dweight", w, std::move(dw));
}

void check_dense(OpTrial& trial, const Shape& x, int64_t outputs) {
  const Linear layer{trial.operand(x), trial.operand({outputs, x[1]}), trial.operand({outputs}),
                     x[1], 1};
  const ValueId y = trial.program().apply(ops::dense(), {layer.x.id, layer.w.id, layer.bias.id});
  std::vector<std::vector<Contact>> own_rows(x[0]);
  for (int64_t row = 0; row < x[0]; ++row) own_rows[row] = {{0, row}};
  expect_linear(trial, y, layer, own_rows);
}

}  // namespace

void add_product_cases(Cases& cases) {
  const auto conv = [&](const Shape& x, int64_t outputs, const ops::Window& window,
                        int64_t groups = 1) {
    const std::string name =
        fmt::format("conv {} to {} by {}{}", format_shape(x), outputs, describe(window),
                    groups > 1 ? fmt::format(" groups {}", groups) : "");
    cases.emplace_back(op_case(name, check_conv, x, outputs, window, groups)).arithmetic =
        Arithmetic::library;
  };
  // The wide ones reach the tensor cores. check_convolutions() tries what a real layer gets.
  conv({8, 16, 16, 32}, 64, {{3, 3}, {1, 1}, {1, 1}, {1, 1}});
  conv({4, 16, 16, 32}, 64, {{3, 3}, {2, 2}, {1, 1}, {1, 1}});
  conv({4, 14, 14, 64}, 128, {{1, 1}, {2, 2}, {0, 0}, {1, 1}});
  conv({8, 28, 28, 1}, 32, {{3, 3}, {1, 1}, {1, 1}, {1, 1}});
  conv({2, 23, 19, 3}, 10, {{5, 3}, {2, 1}, {2, 0}, {1, 1}});
  conv({3, 13, 15, 5}, 7, {{3, 2}, {1, 2}, {2, 1}, {2, 3}});
  conv({2, 12, 10, 32}, 48, {{3, 3}, {1, 1}, {1, 1}, {1, 1}}, 4);
  conv({2, 11, 9, 6}, 6, {{3, 3}, {2, 2}, {1, 1}, {1, 1}}, 6);
  conv({2, 8, 8, 8, 16}, 32, {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}});
  conv({2, 12, 14, 10, 1}, 8, {{3, 3, 3}, {2, 2, 2}, {1, 1, 1}, {1, 1, 1}});
  conv({1, 7, 9, 11, 6}, 10, {{2, 3, 3}, {1, 2, 1}, {0, 1, 2}, {2, 1, 2}}, 2);
  // With these, each tile of a GPU's fp32 kernel is tried with whole vectors of channels and
  // without.
  conv({2, 9, 7, 8}, 12, {{3, 3}, {2, 3}, {2, 1}, {2, 2}});
  conv({2, 6, 5, 21}, 67, {{3, 3}, {1, 1}, {1, 1}, {1, 1}});
  conv({1, 11, 3, 35}, 6, {{2, 3}, {4, 4}, {0, 1}, {1, 1}});
  // In 16 bits, a GPU folds all taps of the first into its channels, and some of the second's.
  conv({2, 6, 7, 9, 1}, 8, {{2, 3, 4}, {1, 2, 1}, {1, 1, 2}, {2, 1, 2}});
  conv({2, 17, 19, 3}, 16, {{7, 7}, {2, 2}, {3, 3}, {1, 1}});

  for (const Shape& x : {Shape{4, 8, 8, 32}, Shape{2, 3, 4, 5, 6}}) {
    const ops::Window window = even_window(x, 4, 2, 1);
    const std::string name =
        fmt::format("conv transposed {} by {}", format_shape(x), describe(window));
    cases.emplace_back(op_case(name, check_conv_transpose, x, x.back() / 2, window)).arithmetic =
        Arithmetic::library;
  }

  const auto dense = [&](const Shape& x, int64_t outputs) {
    const std::string name = fmt::format("dense {} to {}", format_shape(x), outputs);
    cases.emplace_back(op_case(name, check_dense, x, outputs)).arithmetic = Arithmetic::library;
  };
  dense({64, 512}, 128);
  dense({7, 131}, 10);
  dense({1, 33}, 5);
}

}  // namespace convoy::selftest
