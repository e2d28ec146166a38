// Upsampling, spectral pooling and filters from spectra.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "cases.h"
#include "formula.h"
#include "windows.h"

namespace convoy::selftest {
namespace {

using AxisWeight = std::function<double(double output, double input)>;

/// `op` works along the height of `shape`.
void check_along_height(OpTrial& trial, const Shape& shape, const OpPtr& op,
                        const AxisWeight& weight) {
  const Operand x = trial.operand(shape);
  const ValueId y = trial.program().apply(op, {x.id});
  const Shape result = trial.program().type(y).shape;
  expect_formula(trial, y, {x}, [&](const std::vector<Numbers>& in) {
    return numbers_from(element_count(result), [&](int64_t element) {
      Shape at = coordinates_of(element, result);
      const auto output = static_cast<double>(at[1]);
      double sum = 0;
      for (at[1] = 0; at[1] < shape[1]; ++at[1]) {
        sum += weight(output, static_cast<double>(at[1])) * in[0][index_of(at, shape)];
      }
      return sum;
    });
  });
}

AxisWeight interpolating(double inputs, double outputs, bool linear) {
  return [=](double output, double input) -> double {
    if (!linear) return std::floor(output * inputs / outputs) == input ? 1 : 0;
    const double place = std::clamp((output + 0.5) * inputs / outputs - 0.5, 0.0, inputs - 1);
    return std::max(1 - std::abs(place - input), 0.0);
  };
}

double turn_cosine(double turns) {
  return std::cos(2 * std::numbers::pi * turns);
}

AxisWeight low_passing(double inputs, int outputs) {
  return [=](double output, double input) {
    double sum = 0;
    for (int f = -outputs / 2; f < outputs - outputs / 2; ++f) {
      sum += turn_cosine(f * (output / outputs - input / inputs));
    }
    return sum / inputs;
  };
}

void check_spectrum(OpTrial& trial, const Shape& shape, bool imaginary) {
  const Operand x = trial.operand(shape);
  const ValueId y = trial.program().apply(ops::filter_of_spectrum(imaginary), {x.id});
  const Shape kernel = spatial_extents(shape);
  const int64_t taps = element_count(kernel);
  const int64_t channels = shape.back();
  const Numbers matrix = numbers_from(taps * taps, [&](int64_t entry) {
    const Shape position = coordinates_of(entry / taps, kernel);
    const Shape frequency = coordinates_of(entry % taps, kernel);
    double turns = imaginary ? 0.25 : 0;
    for (size_t i = 0; i < kernel.size(); ++i) {
      turns += static_cast<double>(position[i] * frequency[i]) / static_cast<double>(kernel[i]);
    }
    return turn_cosine(turns) / std::sqrt(taps);
  });
  expect_formula(trial, y, {x}, [&](const std::vector<Numbers>& in) {
    return numbers_from(x.size(), [&](int64_t i) {
      const int64_t tap = i / channels % taps;
      double sum = 0;
      for (int64_t f = 0; f < taps; ++f)
        sum += matrix[tap * taps + f] * in[0][i + (f - tap) * channels];
      return sum;
    });
  });
}

}  // namespace

void add_axis_mix_cases(Cases& cases) {
  cases.push_back(op_case("upsample nearest 3 to 7", check_along_height, Shape{2, 3, 1, 8},
                          ops::interpolate(1, 7, false), interpolating(3, 7, false)));
  cases.push_back(op_case("upsample linear 5 to 10", check_along_height, Shape{2, 5, 1, 3},
                          ops::interpolate(1, 10, true), interpolating(5, 10, true)));
  cases.push_back(op_case("spectral_pool 7 to 4", check_along_height, Shape{1, 7, 2, 4},
                          ops::low_pass(1, 4), low_passing(7, 4)));
  cases.push_back(op_case("spectral_pool 8 to 5", check_along_height, Shape{2, 8, 1, 3},
                          ops::low_pass(1, 5), low_passing(8, 5)));
  cases.push_back(op_case("spectrum real 3x4", check_spectrum, Shape{2, 3, 4, 4}, false));
  cases.push_back(op_case("spectrum imaginary 2x3x3", check_spectrum, Shape{1, 2, 3, 3, 3}, true));
}

}  // namespace convoy::selftest
