#include <cmath>

#include "batch_json.h"
#include "convoy/base/error.h"
#include "schema.h"

namespace convoy::pt2 {
namespace {

constexpr int64_t pattern_period = 65521;
constexpr int64_t sketch_sums = 32;

Expected parse_expected(const Tree& json) {
  Expected expected{.name = json.at("name").text(),
                    .elements = json.at("elements").integer(),
                    .sketch = transformed(list_items(json.at("sketch")), &Tree::real),
                    .norm = json.at("norm").real(),
                    .error = json.at("error").real(),
                    .spread = json.at("spread").real()};
  if (std::ssize(expected.sketch) != std::min(expected.elements, sketch_sums)) {
    throw InputError("its stored batch has the wrong number of values for '{}'", expected.name);
  }
  return expected;
}

/// An infinity would hide all else in its sum, so such values count as numbers that are unlikely.
double finite_stand_in(float value) {
  if (std::isnan(value)) return 1009;
  return std::abs(value) < 1e30F ? value : std::copysign(1013.0, value);
}

}  // namespace

StoredBatch parse_batch(const Tree& json,
                        const std::function<StoredTensor(const std::string&)>& find) {
  const auto tensors = [&](const Tree& names) {
    return transformed(list_items(names), [&](const Tree& name) { return find(name.text()); });
  };
  const auto pass = [&](const Tree& results) {
    return StoredPass{
        .draws = tensors(results.at("draws")),
        .outputs = transformed(list_items(results.at("outputs")), parse_expected),
        .differentiated = transformed(list_items(results.at("differentiated")), &Tree::integer),
        .gradients = transformed(list_items(results.at("gradients")), parse_expected),
        .buffers = transformed(list_items(results.at("buffers")), parse_expected)};
  };
  StoredBatch batch{.inputs = tensors(json.at("inputs")),
                    .training = pass(json.at("training")),
                    .evaluation = pass(json.at("evaluation")),
                    .suspects = transformed(list_items(json.at("suspects")), &Tree::text)};
  const Tree& filled = json.at("filled");
  for (size_t i = 0; i < filled.keys().size(); ++i) {
    batch.filled[filled.keys()[i]] = filled.items()[i].real();
  }
  return batch;
}

double pattern(int64_t index) {
  auto bits = static_cast<uint32_t>(index % pattern_period + 1);
  for (int round = 0; round < 3; ++round) {
    bits *= 0x2c1b3c6dU;
    bits ^= bits >> 15;
  }
  return (static_cast<double>(bits >> 16) + 0.5) / 32768 - 1;
}

std::vector<double> sketch(std::span<const float> values) {
  std::vector<double> sums(std::min(std::ssize(values), sketch_sums));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    sums[i % sketch_sums] += std::copysign(1.0, pattern(i)) * finite_stand_in(values[i]);
  }
  return sums;
}

}  // namespace convoy::pt2
