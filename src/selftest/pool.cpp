// Pooling, and the sums over rows.
#include "cases.h"
#include "windows.h"

namespace convoy::selftest {
namespace {

void check_max_pool(OpTrial& trial, const Shape& shape, const ops::Window& window) {
  const Operand x = trial.operand(shape);
  const ValueId result = trial.program().apply(ops::max_pool(window), {x.id});
  const Operand dy = trial.differentiate(result);
  const std::vector<int64_t> largest = find_largest(x.numbers, shape, window);
  Numbers y;
  Numbers dx(x.size());
  for (int64_t i = 0; i < std::ssize(largest); ++i) {
    y.push_back(x[largest[i]]);
    dx[largest[i]] += dy[i];
  }
  trial.expect("y", result, std::move(y));
  trial.expect_gradient("dx", x, std::move(dx));
}

/// For an op whose each output is `weight` times the sum of a window. Padding counts as zeros.
void check_window_sums(OpTrial& trial, const OpPtr& op, const Shape& shape,
                       const ops::Window& window, double weight) {
  const Operand x = trial.operand(shape);
  const ValueId result = trial.program().apply(op, {x.id});
  const Operand dy = trial.differentiate(result);
  const int64_t channels = shape.back();
  const std::vector<std::vector<Contact>> contacts = find_contacts(shape, window);
  Numbers y(contacts.size() * channels);
  Numbers dx(x.size());
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    for (const Contact& contact : contacts[i / channels]) {
      const int64_t element = contact.input_row * channels + i % channels;
      y[i] += weight * x[element];
      dx[element] += weight * dy[i];
    }
  }
  trial.expect("y", result, std::move(y));
  trial.expect_gradient("dx", x, std::move(dx));
}

/// One window that covers a whole sample.
ops::Window whole_window(const Shape& x) {
  ops::Window window = even_window(x, 1, 1);
  window.kernel = spatial_extents(x);
  return window;
}

Case average_case(std::string name, const OpPtr& op, const Shape& x, const ops::Window& window) {
  const double weight = 1 / static_cast<double>(element_count(window.kernel));
  return op_case(std::move(name), check_window_sums, op, x, window, weight);
}

}  // namespace

void add_pool_cases(Cases& cases) {
  for (const Shape& x : {Shape{3, 12, 10, 16}, Shape{2, 6, 8, 4, 5}}) {
    // Windows that tile the input have a gradient kernel of their own.
    for (const ops::Window& window : {even_window(x, 2, 2), even_window(x, 3, 2, 1)}) {
      const std::string sizes = fmt::format("{} by {}", format_shape(x), describe(window));
      cases.push_back(op_case(fmt::format("max_pool {}", sizes), check_max_pool, x, window));
      cases.push_back(
          average_case(fmt::format("avg_pool {}", sizes), ops::average_pool(window), x, window));
    }
    cases.push_back(average_case(fmt::format("global_avg_pool {}", format_shape(x)),
                                 ops::global_average_pool(), x, whole_window(x)));
  }
  // The second is summed in several parts.
  for (const Shape& x : {Shape{1, 10, 13, 8}, Shape{1, 67, 71, 3}}) {
    cases.push_back(op_case(fmt::format("sum_rows {}", format_shape(x)), check_window_sums,
                            ops::sum_rows(0.25F), x, whole_window(x), 0.25));
  }
}

}  // namespace convoy::selftest
