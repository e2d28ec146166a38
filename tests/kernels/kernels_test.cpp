#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "convoy/kernels/activation.h"
#include "convoy/kernels/colour_jitter.h"
#include "convoy/kernels/random.h"
#include "support/catch.h"

namespace kernels = convoy::kernels;

TEST_CASE("exp and tanh are as accurate as they say") {
  double worst_exp = 0;
  double worst_tanh = 0;
  for (int i = -87000; i <= 88000; ++i) {
    const float x = static_cast<float>(i) / 1000;
    worst_exp = std::max(worst_exp, std::abs(kernels::exp(x) / std::exp(double{x}) - 1));
    for (const float y : {x, x / 64, x * 1e-10F}) {
      if (i != 0)
        worst_tanh = std::max(worst_tanh, std::abs(kernels::tanh(y) / std::tanh(double{y}) - 1));
    }
  }
  CHECK(worst_exp < 3e-7);
  CHECK(worst_tanh < 1e-6);
}

TEST_CASE("sine and cosine are as accurate as they say") {
  double worst = 0;
  for (int i = -72000; i <= 72000; ++i) {
    const float degrees = static_cast<float>(i) / 100;
    const double radians = degrees * std::numbers::pi / 180;
    const auto [sine, cosine] = kernels::sincos_degrees(degrees);
    worst =
        std::max({worst, std::abs(sine - std::sin(radians)), std::abs(cosine - std::cos(radians))});
    if (i % 9000 == 0) CHECK(sine * cosine == 0);
  }
  CHECK(worst < 2e-7);
}

TEST_CASE("colour jitter takes each order of its adjustments equally often") {
  std::vector<kernels::Jitter> jitters(24000);
  const kernels::SlotInfo slot{};
  const kernels::ChooseJitters choose{
      .random = {1}, .slot = &slot, .used = {true, true, true, true}, .jitters = jitters.data()};
  std::map<std::vector<kernels::Adjustment>, int> counts;
  for (int64_t sample = 0; sample < std::ssize(jitters); ++sample) {
    choose.run(0, sample);
    ++counts[{jitters[sample].adjustment, jitters[sample].adjustment + 4}];
  }
  CHECK(counts.size() == 24);
  for (const auto& [order, count] : counts) CHECK(std::abs(count - 1000) < 130);
}

TEST_CASE("activations saturate at the extremes, and pass NaN on") {
  CHECK(kernels::exp(-INFINITY) == 0);
  CHECK(kernels::tanh(INFINITY) == 1);
  CHECK(kernels::tanh(-1e30F) == -1);
  CHECK(kernels::sigmoid(1e30F) == 1);
  CHECK(kernels::sigmoid(-1e30F) < 1e-37F);
  CHECK(std::isnan(kernels::Relu<float>().apply(NAN)));
  CHECK(std::isnan(kernels::LeakyRelu<float>{0.1F}.apply(NAN)));
  CHECK(std::isnan(kernels::tanh(NAN)));
  CHECK(std::isnan(kernels::sigmoid(NAN)));
}

TEST_CASE("Philox gives its authors' known answers") {
  using Words = std::vector<uint32_t>;
  const auto answer = [](kernels::FourWords counter, uint64_t key) {
    const kernels::FourWords bits = kernels::philox(counter, key);
    return Words(std::begin(bits.word), std::end(bits.word));
  };
  CHECK(answer({}, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(answer({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0a4093822) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("draws are uniform, and depend on each part of their address") {
  const kernels::RandomStream random{1};
  std::vector<int> counts(10);
  for (uint64_t block = 0; block < 25000; ++block) {
    for (const uint32_t word : random.draw(0, 0, block).word) ++counts.at(kernels::below(word, 10));
  }
  for (const int count : counts) CHECK(std::abs(count - 10000) < 400);

  const uint32_t base = random.draw(0, 0, 0).word[0];
  CHECK(kernels::RandomStream{1 + (uint64_t{1} << 32)}.draw(0, 0, 0).word[0] != base);
  CHECK(random.draw(1, 0, 0).word[0] != base);
  CHECK(random.draw(0, 1, 0).word[0] != base);
  CHECK(random.draw(0, 0, uint64_t{1} << 32).word[0] != base);
  CHECK(kernels::unit_interval(0xffffffff) < 1);
}
