#include "conv_trial.h"

#include <algorithm>
#include <set>

#include "convoy/base/hash.h"
#include "convoy/ops/storage.h"

namespace convoy::selftest {
namespace {

/// They are prime, so no mistake in a stride or an index lands on the same number again.
constexpr std::array<int64_t, 2> period_lengths{65521, 65519};

/// The host moves a result in pieces of this size.
constexpr int64_t piece_bytes = int64_t{4} << 20;

/// The float64 sums of one command multiply about this many pairs, which takes some 20 ms.
constexpr int64_t reference_terms = int64_t{1} << 24;
constexpr int64_t fewest_sampled = 16;
constexpr int64_t most_sampled = 1024;

/// In rising order: the first element, the last, where a partial tile ends, and random ones.
std::vector<int64_t> choose_elements(int64_t elements, int64_t terms) {
  const int64_t wanted = std::clamp(reference_terms / terms, fewest_sampled, most_sampled);
  std::set<int64_t> chosen{0, elements - 1};
  for (uint64_t draw = 0; std::ssize(chosen) < std::min(wanted, elements); ++draw) {
    chosen.insert(static_cast<int64_t>(hash64(elements, draw) % elements));
  }
  return {chosen.begin(), chosen.end()};
}

float widen(const std::byte* element, DType type) {
  float value = 0;
  ops::with_storage(type, [&]<class T>(T /*tag*/) {
    value = kernels::load<float>(reinterpret_cast<const T*>(element));
  });
  return value;
}

}  // namespace

ConvTrial::ConvTrial(Engine& engine, std::span<const ConvCommand> commands)
    : engine_(engine), type_(commands.front().shape.type) {
  std::array<int64_t, 2> factor_bytes{};
  int64_t result_bytes = 0;
  int64_t workspace_bytes = arena_alignment;
  for (const ConvCommand& command : commands) {
    const ConvRoles roles = roles_in(command.pass);
    const auto widen_to = [&](int64_t& most, size_t role) {
      most = std::max(most,
                      command.alignment + byte_count(operand_shapes(command.shape)[role], type_));
    };
    widen_to(factor_bytes[0], roles.factors[0]);
    widen_to(factor_bytes[1], roles.factors[1]);
    widen_to(result_bytes, roles.result);
    workspace_bytes = std::max(workspace_bytes, command.workspace_bytes);
  }
  std::mt19937 random;
  for (size_t i = 0; i < factors_.size(); ++i) {
    Floats period(period_lengths[i]);
    for (float& number : period) number = draw_exact(random, type_);
    factors_[i] = make_factor(std::move(period), factor_bytes[i]);
  }
  result_ = engine.reserve(result_bytes);
  workspace_ = engine.reserve(workspace_bytes);
}

ConvTrial::Factor ConvTrial::make_factor(Floats period, int64_t bytes) {
  std::byte* memory = engine_.reserve(bytes);
  ops::with_storage(type_, [&]<class T>(T /*tag*/) {
    std::vector<T> stored(period.size());
    for (size_t i = 0; i < stored.size(); ++i) kernels::store(&stored[i], period[i]);
    upload_repeatedly(memory, bytes, std::as_bytes(std::span(stored)));
  });
  return {std::move(period), memory};
}

void ConvTrial::upload_repeatedly(std::byte* to, int64_t bytes,
                                  std::span<const std::byte> pattern) {
  for (int64_t done = 0; done < bytes; done += std::ssize(pattern)) {
    engine_.upload(0, to + done, pattern.data(), std::min(std::ssize(pattern), bytes - done));
  }
  engine_.wait();
}

ConvTrial::Outcome ConvTrial::read_result(const std::byte* start, int64_t bytes,
                                          const std::vector<int64_t>& sampled) {
  std::vector<std::byte> piece(std::min(piece_bytes, bytes));
  std::vector<float> values;
  Hasher hasher;
  auto next = sampled.begin();
  for (int64_t done = 0; done < bytes; done += piece_bytes) {
    const int64_t length = std::min(piece_bytes, bytes - done);
    engine_.download(0, piece.data(), start + done, length);
    hasher.add(piece.data(), length);
    for (; next != sampled.end() && *next * size_of(type_) < done + length; ++next) {
      values.push_back(widen(&piece[*next * size_of(type_) - done], type_));
    }
  }
  return {std::move(values), hasher.hex()};
}

void ConvTrial::run(const ConvCommand& command, const std::string& label, SelfTestResult& result) {
  // The operands get the alignment that the command promises, and no more.
  const ConvRoles roles = roles_in(command.pass);
  std::byte* written = result_ + command.alignment;
  ConvCommand placed = command;
  const std::array operands{&placed.x, &placed.w, &placed.y};
  *operands[roles.factors[0]] = factors_[0].memory + command.alignment;
  *operands[roles.factors[1]] = factors_[1].memory + command.alignment;
  *operands[roles.result] = written;
  placed.workspace = workspace_;
  Command labelled = placed;
  labelled.label = label;
  const Sequence& sequence = engine_.prepare({&labelled, 1});

  const int64_t elements = element_count(operand_shapes(command.shape)[roles.result]);
  const int64_t bytes = byte_count({elements}, type_);
  const std::vector<int64_t> sampled =
      choose_elements(elements, terms_per_element(command.pass, command.shape));
  const auto run_over = [&](std::byte blank) {
    upload_repeatedly(written, bytes, std::vector(std::min(piece_bytes, bytes), blank));
    engine_.enqueue(0, sequence);
    engine_.wait();
    return read_result(written, bytes, sampled);
  };
  // One run starts from NaNs and one from zeros, so a missed write shows wherever it is.
  const Outcome first = run_over(std::byte{0xff});
  const Outcome second = run_over(std::byte{0});

  const int64_t skipped = command.alignment / size_of(type_);
  const std::array<Periodic, 2> factors{
      {{factors_[0].period, skipped}, {factors_[1].period, skipped}}};
  Floats expected(sampled.size());
  std::ranges::transform(sampled, expected.begin(), [&](int64_t index) {
    return static_cast<float>(conv_element(command.pass, command.shape, factors, index));
  });
  judge("the result", relative_error(first.sampled, expected), result);
  if (first.hash != second.hash) add_problem("the result differs between two runs", result);
}

}  // namespace convoy::selftest
