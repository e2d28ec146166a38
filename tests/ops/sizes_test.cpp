// Numbers of 16 bits, and tensors of more than 2^31 elements.
#include <algorithm>
#include <bit>
#include <cmath>

#include "convoy/base/hash.h"
#include "convoy/base/text.h"
#include "convoy/ops/ops.h"
#include "support/catch.h"
#include "support/convolution.h"
#include "support/engine_under_test.h"
#include "support/guarded_run.h"

using namespace convoy;

namespace {

/// From the format's definition.
float rounded_to(DType type, float value) {
  const int digits = type == DType::bf16 ? 8 : 11;
  const int largest_exponent = type == DType::bf16 ? 127 : 15;
  if (value == 0 || !std::isfinite(value)) return value;
  const double unit =
      std::ldexp(1.0, std::max(std::ilogb(value), 1 - largest_exponent) - digits + 1);
  const double nearest = std::nearbyint(value / unit) * unit;
  const bool overflows = std::abs(nearest) >= std::ldexp(1.0, largest_exponent + 1);
  return overflows ? std::copysign(INFINITY, value) : static_cast<float>(nearest);
}

/// Every value of both formats, the ties between them, and the floats on either side of those.
std::vector<float> telling_floats() {
  std::vector<float> floats;
  for (uint32_t high = 0; high < 1 << 20; ++high) {
    const uint32_t exponent = high >> 11 & 0xff;
    const bool is_in_fp16 = exponent >= 100 && exponent <= 144;
    if (!is_in_fp16 && high % 8 != 0) continue;
    for (const uint32_t offset : {0U, 1U, ~0U})
      floats.push_back(std::bit_cast<float>((high << 12) + offset));
  }
  floats.push_back(1);  // for a vector's tail
  return floats;
}

std::vector<float> sixteenths(int64_t count, uint64_t key) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(hash64(key, i) % 33) / 16 - 1;
  return values;
}

}  // namespace

TEST_CASE("16-bit floats round to the nearest, with ties to even, on every instruction set") {
  const std::vector<float> floats = telling_floats();
  for (const DType type : {DType::bf16, DType::f16}) {
    Program program;
    const ValueId x = program.feed("x", {{std::ssize(floats)}});
    const ValueId y = program.apply(ops::cast(DType::f32), {program.apply(ops::cast(type), {x})});
    for (const std::string& set :
         on_gpu() ? std::vector<std::string>{"cuda"} : cpu_instruction_sets()) {
      GuardedRun run(program, on_gpu() ? engine_under_test() : make_cpu_engine(1, set));
      run.set(x, floats);
      run.run();
      const std::vector<float> found = run.get(y);
      int64_t wrong = 0;
      for (size_t i = 0; i < floats.size(); ++i) {
        const float wanted = rounded_to(type, floats[i]);
        const bool is_same = std::bit_cast<uint32_t>(found[i]) == std::bit_cast<uint32_t>(wanted);
        wrong += (std::isnan(wanted) ? std::isnan(found[i]) : is_same) ? 0 : 1;
      }
      INFO(name_of(type) << " on " << set);
      CHECK(wrong == 0);
      CHECK(run.guards_intact());
    }
  }
}

TEST_CASE("a convolution that is split by samples gives what a whole one does") {
  for (const DType type : {DType::f32, DType::f16}) {
    Program program;
    // Samples of odd sizes, so that a run of fp32 stays aligned with 4 of them, and one of fp16
    // cannot.
    const ValueIds results = add_convolution(program, {19, 7, 7, 3}, {5, 3, 3, 3});
    for (size_t i = 0; i < results.size(); ++i) program.output(fmt::to_string(i), results[i]);
    if (is_half(type)) ops::mix_precision(program, type);
    GuardedRun whole(program, engine_under_test());
    GuardedRun split(program, engine_under_test(), int64_t{5} * 7 * 7 * 3);
    for (GuardedRun* run : {&whole, &split}) {
      for (const ValueId id : {0, 1}) run->set(id, sixteenths(program.type(id).elements(), id));
      run->run();
      CHECK(run->guards_intact());
    }
    for (const ValueId id : results) {
      CHECK(relative_error(split.get(id), whole.get(id)) < (is_half(type) ? 2e-3 : 1e-6));
    }
  }
}

TEST_CASE("the convolutions that a GPU pads, or turns into products, give the CPU's results") {
  Program program;
  ValueIds results;
  // A lone filter, a filter of a sample's size, and one window with padding or with a remainder.
  for (const ValueIds& more : {add_convolution(program, {3, 7, 6, 5}, {1, 3, 3, 5}),
                               add_convolution(program, {3, 4, 2, 5}, {7, 4, 2, 5}),
                               add_convolution(program, {3, 2, 2, 2, 5}, {7, 3, 3, 3, 5}, 2, 1),
                               add_convolution(program, {3, 6, 5, 5}, {7, 3, 3, 5}, 2, 0, 2)}) {
    results.insert(results.end(), more.begin(), more.end());
  }
  GuardedRun reference(program, make_cpu_engine(1));
  GuardedRun other(program, on_gpu() ? engine_under_test() : make_cpu_engine(2));
  for (GuardedRun* run : {&reference, &other}) {
    for (ValueId id = 0; id < std::ssize(program.values()); ++id) {
      run->set(id, sixteenths(program.type(id).elements(), id));
    }
    run->run();
    CHECK(run->guards_intact());
  }
  for (const ValueId id : results) CHECK(relative_error(other.get(id), reference.get(id)) < 1e-6);
}

TEST_CASE("no library is given 2^31 elements, nor a pooling kernel 2^30 positions") {
  Program program;
  const ValueIds results = add_convolution(program, {2000, 90, 90, 90, 1}, {150, 5, 5, 5, 1});
  add_convolution(program, {9, 171, 171, 171, 1}, {150, 5, 5, 5, 1});
  program.apply(ops::max_pool({{2, 2, 2}, {2, 2, 2}, {0, 0, 0}, {1, 1, 1}}), {results[1]});
  program.apply(ops::max_pool({{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {1, 1, 1}}), {results[1]});
  int64_t samples = 0;
  int64_t positions = 0;
  for (const Command& command : measure_commands(program, cuda_model())) {
    if (const auto* conv = std::get_if<ConvCommand>(&command)) {
      CHECK(element_count(conv->shape.y()) <= INT32_MAX);
      samples += conv->shape.batch;
    } else if (std::string_view(kernel_name(command)) == "max_pool") {
      const auto& map = std::get<MapCommand>(command);
      CHECK(map.rows < 1 << 30);
      positions += map.rows;
    }
  }
  CHECK(samples == int64_t{3} * 2009);
  CHECK(positions == int64_t{2000} * (45 * 45 * 45 + 90 * 90 * 90));
}
