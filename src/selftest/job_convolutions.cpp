// Tries a job's convolutions at their full size, which can be gigabytes. Libraries choose
// algorithms by shape, so the table's small cases say little about those that a real layer gets.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "conv_reference.h"
#include "convoy/base/hash.h"
#include "convoy/base/text.h"
#include "convoy/ops/storage.h"

namespace convoy {
namespace selftest {
namespace {

/// The host moves a result in pieces of this size.
constexpr int64_t piece_bytes = int64_t{4} << 20;

/// The float64 sums of one command multiply about this many pairs, which takes some 20 ms.
constexpr int64_t reference_terms = int64_t{1} << 24;
constexpr int64_t fewest_sampled = 16;
constexpr int64_t most_sampled = 1024;

/// Chooses the first element, the last, where a partial tile ends, and random ones.
std::set<int64_t> choose_elements(int64_t elements, int64_t terms) {
  const int64_t wanted = std::clamp(reference_terms / terms, fewest_sampled, most_sampled);
  std::set<int64_t> chosen{0, elements - 1};
  for (uint64_t draw = 0; std::ssize(chosen) < std::min(wanted, elements); ++draw) {
    chosen.insert(static_cast<int64_t>(hash64(elements, draw) % elements));
  }
  return chosen;
}

/// Holds the memory for some convolution commands of one element type, which take it in turn. The
/// two factors repeat short runs of random numbers, so the host keeps no copy of any operand.
class ConvTrial {
 public:
  ConvTrial(Engine& engine, DType type, const std::vector<Command>& commands)
      : engine_(engine), type_(type) {
    std::array<int64_t, 3> bytes{};  // of the two factors and the result
    int64_t workspace_bytes = arena_alignment;
    for (const Command& command : commands) {
      const auto& conv = std::get<ConvCommand>(command);
      for (size_t i = 0; i < bytes.size(); ++i) {
        const Shape shape = operand_shapes(conv.shape)[roles_in(conv.pass)[i]];
        bytes[i] = std::max(bytes[i], conv.alignment + byte_count(shape, type));
      }
      workspace_bytes = std::max(workspace_bytes, conv.workspace_bytes);
    }
    for (size_t i = 0; i < bytes.size(); ++i) memory_[i] = engine.reserve(bytes[i]);
    workspace_ = engine.reserve(workspace_bytes);
    std::mt19937 random;
    for (size_t i = 0; i < periods_.size(); ++i) fill_factor(i, bytes[i], random);
  }

  /// Runs one of those commands twice, with nothing changed but its addresses. It compares some
  /// elements of the result with float64 sums, and fills in the error and any problem.
  void run(Command command, SelfTestResult& result) {
    // The operands get the alignment that the command promises, and no more.
    auto& conv = std::get<ConvCommand>(command);
    const ConvRoles roles = roles_in(conv.pass);
    const std::array operands{&conv.x, &conv.w, &conv.y};
    for (size_t i = 0; i < roles.size(); ++i) *operands[roles[i]] = memory_[i] + conv.alignment;
    conv.workspace = workspace_;
    const Sequence& sequence = engine_.prepare({&command, 1});

    std::byte* written = memory_[2] + conv.alignment;
    const int64_t bytes = byte_count(operand_shapes(conv.shape)[roles[2]], type_);
    const std::set<int64_t> sampled =
        choose_elements(bytes / size_of(type_), terms_per_element(conv.pass, conv.shape));
    const auto run_over = [&](std::byte blank) {
      upload_repeatedly(written, bytes, std::vector(std::min(piece_bytes, bytes), blank));
      engine_.enqueue(0, sequence);
      engine_.wait();
      return read_result(written, bytes, sampled);
    };
    // One run starts from NaNs and one from zeros, so a missed write shows wherever it is.
    const Outcome first = run_over(std::byte{0xff});
    const Outcome second = run_over(std::byte{0});

    Floats expected;
    for (const int64_t index : sampled) {
      expected.push_back(static_cast<float>(
          conv_element(conv.pass, conv.shape, periods_, conv.alignment / size_of(type_), index)));
    }
    judge("the result", relative_error(first.sampled, expected), result);
    if (first.hash != second.hash) add_problem("the result differs between two runs", result);
  }

 private:
  struct Outcome {
    Floats sampled;
    std::string hash;  ///< It covers the whole result.
  };

  void fill_factor(size_t factor, int64_t bytes, std::mt19937& random) {
    ops::with_storage(type_, [&]<class T>(T /*tag*/) {
      std::vector<T> stored(period_lengths[factor]);
      for (T& element : stored) {
        kernels::store(&element, periods_[factor].emplace_back(draw_exact(random, type_)));
      }
      upload_repeatedly(memory_[factor], bytes, std::as_bytes(std::span(stored)));
    });
  }

  void upload_repeatedly(std::byte* to, int64_t bytes, std::span<const std::byte> pattern) {
    for (int64_t done = 0; done < bytes; done += std::ssize(pattern)) {
      engine_.upload(0, to + done, pattern.data(), std::min(std::ssize(pattern), bytes - done));
    }
    engine_.wait();
  }

  Outcome read_result(const std::byte* start, int64_t bytes, const std::set<int64_t>& sampled) {
    std::vector<std::byte> piece(std::min(piece_bytes, bytes));
    Floats values;
    Hasher hasher;
    auto next = sampled.begin();
    for (int64_t done = 0; done < bytes; done += piece_bytes) {
      const int64_t length = std::min(piece_bytes, bytes - done);
      engine_.download(0, piece.data(), start + done, length);
      hasher.add(piece.data(), length);
      for (; next != sampled.end() && *next * size_of(type_) < done + length; ++next) {
        const std::byte* element = &piece[*next * size_of(type_) - done];
        ops::with_storage(type_, [&]<class T>(T /*tag*/) {
          values.push_back(kernels::load<float>(reinterpret_cast<const T*>(element)));
        });
      }
    }
    return {std::move(values), hasher.hex()};
  }

  Engine& engine_;
  DType type_;
  std::array<Floats, 2> periods_;
  std::array<std::byte*, 3> memory_{};  ///< For the two factors and the result.
  std::byte* workspace_ = nullptr;
};

/// Returns the distinct convolution commands by their element type. Each has the label of the first
/// layer that uses it.
std::map<DType, std::vector<Command>> find_convolutions(const Graph& graph,
                                                        const DeviceModel& device) {
  std::map<DType, std::vector<Command>> found;
  std::set<std::tuple<ConvPass, ConvShape, int64_t>> seen;
  for (const Program* program : graph.programs()) {
    for (const Command& command : measure_commands(*program, device)) {
      const auto* conv = std::get_if<ConvCommand>(&command);
      if (conv != nullptr && seen.emplace(conv->pass, conv->shape, conv->alignment).second) {
        found[conv->shape.type].push_back(command);
      }
    }
  }
  return found;
}

SelfTestResult check_convolution(ConvTrial& trial, const Command& command, bool tf32) {
  const auto& conv = std::get<ConvCommand>(command);
  // A weight gradient may sum millions of terms in fp32, whose rounding errors add up as a random
  // walk does.
  const auto terms = static_cast<double>(terms_per_element(conv.pass, conv.shape));
  const double tolerance = std::max(tolerance_of(/*has_products=*/true, conv.shape.type, tf32),
                                    0x1p-23 * std::sqrt(terms));
  const std::string name = fmt::format("{} of {} by {}", command.label,
                                       format_shape(conv.shape.x()), format_shape(conv.shape.w()));
  return attempt(name, tolerance, [&](SelfTestResult& result) { trial.run(command, result); });
}

}  // namespace
}  // namespace selftest

std::vector<SelfTestResult> check_convolutions(Engine& engine, const Graph& graph, bool tf32) {
  std::vector<SelfTestResult> results;
  for (const auto& [type, commands] : selftest::find_convolutions(graph, engine.model())) {
    selftest::ConvTrial trial(engine, type, commands);
    for (const Command& command : commands) {
      results.push_back(selftest::check_convolution(trial, command, tf32));
    }
  }
  return results;
}

}  // namespace convoy
