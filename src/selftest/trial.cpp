#include "trial.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "convoy/device/communicator.h"

namespace convoy::selftest {
namespace {

double relative_error(const std::vector<float>& actual, const Numbers& expected) {
  double worst = 0;
  double largest = 1e-30;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double difference = std::abs(actual[i] - expected[i]);
    if (std::isnan(difference)) return INFINITY;
    worst = std::max(worst, difference);
    largest = std::max(largest, std::abs(expected[i]));
  }
  return worst / largest;
}

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::memcmp(static_cast<const void*>(a.data()), b.data(), a.size() * sizeof(float)) == 0;
}

}  // namespace

std::string format_error(double error) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "%.1e", error);
  return text.data();
}

std::byte* Workspace::at_least(int64_t bytes) {
  if (bytes > bytes_) {
    // Doubling bounds what the outgrown ones waste.
    const int64_t grown = std::max(bytes, 2 * bytes_);
    start_ = engine_.reserve(grown);
    bytes_ = grown;
  }
  return start_;
}

Numbers draw_exact(std::mt19937& random, DType storage, int64_t count, double low, double high) {
  Numbers numbers(count);
  for (double& number : numbers) {
    number = static_cast<float>(low + (high - low) * static_cast<double>(random() >> 8) * 0x1p-24);
    // Up to 8, that leaves the eight bits that bf16 has.
    if (is_half(storage)) number = std::round(number * 32) / 32;
  }
  return numbers;
}

void judge(const std::string& what, const std::vector<float>& actual, const Numbers& expected,
           bool repeats, SelfTestResult& result) {
  const auto complain = [&](const std::string& problem) {
    result.problem += fmt::format("{}{}{}", result.problem.empty() ? "" : "; ", what, problem);
  };
  const double error = relative_error(actual, expected);
  result.error = std::max(result.error, error);
  if (error > result.tolerance) {
    complain(fmt::format(" is off by {}, where {} is allowed", format_error(error),
                         format_error(result.tolerance)));
  }
  if (!repeats) complain(" differs between two runs");
}

SelfTestResult attempt(std::string name, double tolerance,
                       const std::function<void(SelfTestResult&)>& run) {
  SelfTestResult result{.name = std::move(name), .tolerance = tolerance};
  try {
    run(result);
  } catch (const RankFailure&) {
    throw;
  } catch (const Error& error) {
    result.error = INFINITY;
    result.problem = error.what();
  }
  return result;
}

std::byte* Trial::place_bytes(std::span<const std::byte> bytes) {
  buffers_.push_back({engine_.reserve(std::ssize(bytes)), {bytes.begin(), bytes.end()}});
  return buffers_.back().address;
}

std::byte* Trial::place_blank(int64_t bytes) {
  return place_bytes(std::vector(bytes, std::byte{0xff}));
}

void Trial::expect(std::string what, const float* output, Numbers expected) {
  expectations_.push_back({std::move(what), output, std::move(expected)});
}

std::vector<std::vector<float>> Trial::run_once(const Sequence& sequence) {
  for (const Buffer& buffer : buffers_) {
    engine_.upload(0, buffer.address, buffer.start.data(), std::ssize(buffer.start));
  }
  engine_.enqueue(0, sequence);
  engine_.wait();
  std::vector<std::vector<float>> outputs;
  for (const Expectation& expected : expectations_) {
    std::vector<float>& output = outputs.emplace_back(expected.numbers.size());
    engine_.download(0, output.data(), reinterpret_cast<const std::byte*>(expected.output),
                     byte_count({std::ssize(output)}, DType::f32));
  }
  return outputs;
}

void Trial::run(SelfTestResult& result) {
  ensure(!commands_.empty() && !expectations_.empty(), "a case runs and expects something");
  const Sequence& sequence = engine_.prepare(commands_);
  const std::vector<std::vector<float>> first = run_once(sequence);
  const std::vector<std::vector<float>> second = run_once(sequence);
  for (size_t i = 0; i < expectations_.size(); ++i) {
    const Expectation& expected = expectations_[i];
    judge(expected.what, first[i], expected.numbers, same_bits(first[i], second[i]), result);
  }
}

}  // namespace convoy::selftest
