// The GPU's fused attention on emulated warps, and the emulation's own checks.
#include <cstring>
#include <deque>
#include <random>

#include "attention_launch.h"
#include "convoy/device/gpu_attention.h"
#include "convoy/selftest/attention_trial.h"
#include "support/catch.h"
#include "thread_block.h"

using namespace convoy;
using namespace convoy::cuda;

namespace {

/// Runs nothing but attention's kernels.
class EmulatedCard : public Engine {
 public:
  /// It may spoil each launch first.
  explicit EmulatedCard(std::function<void(AttentionLaunch&)> spoil = {})
      : spoil_(std::move(spoil)) {}

  SelfTestResult run(const AttentionTrial& trial) {
    return try_attention(*this, trial, {reserve(0), memory_.size()});
  }

  bool is_zeroed() const { return memory_ == std::vector<std::byte>(memory_.size()); }

  const DeviceModel& model() const override { return cuda_model(); }
  int stream_count() const override { return 1; }
  std::byte* reserve(int64_t /*bytes*/) override { return memory_.data(); }

  const Sequence& prepare(std::span<const Command> commands) override {
    launches_.clear();
    for (const Command& command : commands) {
      REQUIRE(has_fused_gpu_kernel(std::get<AttentionCommand>(command)));
      for (AttentionLaunch& launch : launches_of(std::get<AttentionCommand>(command))) {
        if (spoil_) spoil_(launch);
        launches_.push_back(launch);
      }
    }
    return sequence_;
  }

  void enqueue(int /*stream*/, const Sequence& /*sequence*/) override {
    for (AttentionLaunch& launch : launches_) {
      void* argument = &launch.operands;
      attention_host_body(launch)(&argument, launch.blocks, attention_block_threads);
    }
  }

  void upload(int /*stream*/, std::byte* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void download(int /*stream*/, void* to, const std::byte* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void order(int /*first*/, int /*then*/) override {}
  void end_step() override {}
  void wait() override {}

 private:
  std::function<void(AttentionLaunch&)> spoil_;
  std::vector<std::byte> memory_ = std::vector<std::byte>(attention_check_bytes);
  std::vector<AttentionLaunch> launches_;
  Sequence sequence_;
};

void require_passes(const AttentionTrial& trial) {
  const SelfTestResult result = EmulatedCard().run(trial);
  INFO(result.name << ": " << result.problem);
  REQUIRE(result.passed());
}

/// Its lengths lie around the edges of squares and tiles.
AttentionTrial random_trial(std::mt19937& random) {
  const auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  const auto length = [&] {
    return std::max<int64_t>(below(2) == 0 ? below(140) : 16 * below(9) + below(3) - 1, 1);
  };
  AttentionShape shape{.batch = 1 + below(2), .queries = length(), .kv_heads = 1 + below(2)};
  shape.keys = below(2) == 0 ? shape.queries : length();
  shape.heads = shape.kv_heads * (1 + below(4 - shape.kv_heads));
  shape.head_size = 8 * (1 + below(int64_t{4} << below(3)));
  shape.type = below(2) == 0 ? DType::bf16 : DType::f16;
  shape.is_causal = below(2) == 0;
  AttentionTrial trial{shape, below(2) == 0 ? 0.3F : 0, below(2) == 0};
  if (shape.is_causal && below(3) == 0) trial.first_position = below(shape.keys);
  return trial;
}

}  // namespace

TEST_CASE("each compiled attention kernel agrees with float64 sums, under every mask at once") {
  const DType type = GENERATE(DType::bf16, DType::f16);
  const int64_t head_size = GENERATE(32, 64, 128);
  require_passes({{2, 131, 131, 2, 1, head_size, type, true}, 0.25F, true});
}

TEST_CASE("fused attention agrees with float64 sums on random shapes") {
  std::mt19937 random;
  for (int i = 0; i < 40; ++i) require_passes(random_trial(random));
}

TEST_CASE("fused attention reads a cache up to the last query") {
  const int32_t position = GENERATE(0, 31, 63, 64, 199);
  require_passes({{1, 1, 200, 2, 1, 64, DType::bf16, true}, 0, false, position});
}

TEST_CASE("the largest trial of a job's attention fits its memory, and leaves it zeroed") {
  EmulatedCard card;
  REQUIRE(card.run({{2, 136, 136, 4, 2, 128, DType::bf16, true}, 0, true}).problem.empty());
  REQUIRE(card.is_zeroed());
}

TEST_CASE("a trial of attention notices a wrong kernel") {
  using Spoil = std::function<void(AttentionLaunch&)>;
  const auto kernel = GENERATE(AttentionKernel::forward, AttentionKernel::query_gradient,
                               AttentionKernel::key_gradient);
  const Spoil spoil = GENERATE(
      as<Spoil>(), [](AttentionLaunch& launch) { --launch.blocks; },
      [](AttentionLaunch& launch) { launch.operands.scale *= 1.05F; },
      [](AttentionLaunch& launch) { launch.operands.visibility.is_causal = false; },
      [](AttentionLaunch& launch) { launch.operands.visibility.key_tokens = nullptr; },
      [](AttentionLaunch& launch) { ++launch.operands.dropout.random.key; });
  EmulatedCard card([&](AttentionLaunch& launch) {
    if (launch.kernel == kernel) spoil(launch);
  });
  REQUIRE_FALSE(card.run({{1, 40, 40, 1, 1, 16, DType::bf16, true}, 0.25F, true}).passed());
}

TEST_CASE("a GPU fuses attention in 16 bits, with heads in multiples of 8 up to 128") {
  const auto fuses = [](DType type, int64_t head_size) {
    return has_fused_gpu_kernel({.shape = {8, 2048, 2048, 32, 8, head_size, type}});
  };
  CHECK((fuses(DType::bf16, 128) && fuses(DType::f16, 8) && fuses(DType::bf16, 80)));
  CHECK_FALSE((fuses(DType::f32, 64) || fuses(DType::bf16, 136) || fuses(DType::bf16, 20)));
}

TEST_CASE("an emulated block refuses what a card would leave to chance") {
  alignas(16) const std::array<float, 8> global{1, 2, 3, 4};
  ThreadBlock block(0, 1024);
  const auto refuses = [](const auto& misuse, const std::string& words) {
    try {
      misuse();
    } catch (const std::logic_error& error) {
      return std::string(error.what()).find(words) != std::string::npos;
    }
    return false;
  };
  const auto read = [&] { return block.load_pair(0).value[1]; };
  const auto copy = [&] { block.start_copy<16>(0, global.data(), true); };
  CHECK(refuses(read, "never written"));
  copy();
  CHECK(refuses(copy, "overwritten"));
  block.barrier();
  CHECK(refuses(read, "without a wait"));
  block.wait_for_copies();
  CHECK(refuses(read, "without a barrier"));
  block.barrier();
  CHECK(read() == 2);
  CHECK(refuses(copy, "overwritten"));
  block.barrier();
  CHECK(refuses([&] { block.load_pair(4); }, "misaligned"));
  CHECK(refuses([&] { block.load_pair(1024); }, "out of bounds"));
  CHECK(refuses([&] { block.start_copy<16>(16, &global[1], true); }, "misaligned"));
  CHECK(refuses([&] { block.load_matrices({}, false); }, "bank conflict"));
}
