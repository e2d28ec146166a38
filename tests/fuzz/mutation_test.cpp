// A short search without coverage guidance, which tries the same inputs in every run.
#include <algorithm>
#include <array>
#include <random>

#include "convoy/base/text.h"
#include "fuzz/target.h"
#include "support/catch.h"

namespace convoy::fuzz {
namespace {

constexpr const char* number_letters = "0123456789";
constexpr std::array edge_numbers{
    "0",    "-1", "1", "7", "65536", "1000000", "1000000000", "4294967296", "9223372036854775807",
    "1e39", "0.5"};

class Mutator {
 public:
  explicit Mutator(const std::vector<std::string>& seeds) : seeds_(seeds) {}

  std::string next() {
    std::string input = any_of(seeds_);
    for (size_t edits = 1 + below(3); edits > 0 && !input.empty(); --edits) edit(input);
    return input;
  }

 private:
  /// The standard's distributions differ between libraries, and its engines do not.
  size_t below(size_t count) { return random_() % count; }

  template <class Choices>
  const typename Choices::value_type& any_of(const Choices& choices) {
    return choices[below(choices.size())];
  }

  void edit(std::string& input) {
    constexpr std::array<uint8_t, 6> edge_bytes{0, 1, 2, 0x7f, 0x80, 0xff};
    const size_t at = below(input.size());
    const size_t length = 1 + below(8);
    const size_t digit = std::min(input.find_first_of(number_letters, at), input.size());
    const std::string& other = any_of(seeds_);
    switch (below(7)) {
      case 0:
        input[at] = static_cast<char>(below(256));
        break;
      case 1:
        input[at] = static_cast<char>(any_of(edge_bytes));
        break;
      case 2:
        input.erase(at, length);
        break;
      case 3:
        input.insert(at, other, below(other.size()), length);
        break;
      case 4:
        input.resize(at);
        break;
      default:
        input.replace(digit, input.find_first_not_of(number_letters, digit) - digit,
                      any_of(edge_numbers));
    }
  }

  const std::vector<std::string>& seeds_;
  std::mt19937_64 random_;
};

void require_no_bug(const Target& target, const std::string& input) {
  try {
    target.refusal_of(input);
  } catch (const std::exception& error) {
    FAIL_CHECK(fmt::format("{}: {}, for the input {}", target.name, error.what(), to_json(input)));
  }
}

TEST_CASE("each parser accepts its seeds") {
  for (const Target& target : all_targets()) {
    for (const std::string& seed : target.seeds) {
      INFO(target.name);
      CHECK(target.refusal_of(seed).empty());
    }
  }
}

TEST_CASE("a parser accepts a damaged seed, or refuses it as bad input") {
  for (const Target& target : all_targets()) {
    Mutator mutator(target.seeds);
    for (int run = 0; run < target.runs; ++run) require_no_bug(target, mutator.next());
    SUCCEED(target.name);
  }
}

TEST_CASE("any one number of a job may be at an extreme") {
  const Target& target = target_named("job");
  for (const std::string& job : target.seeds) {
    for (size_t at = 0; (at = job.find_first_of(number_letters, at)) != std::string::npos;) {
      const size_t end = job.find_first_not_of("0123456789.e-", at);
      for (const char* number : {"0", "100000", "1000000000"}) {
        require_no_bug(target, std::string(job).replace(at, end - at, number));
      }
      at = end;
    }
  }
}

TEST_CASE("an argument of a module's op may be at an extreme") {
  // Damage at a random place mostly ends in the parser of JSON, and this reaches the importer.
  const Target& target = target_named("pt2_members");
  std::mt19937_64 random;
  for (const std::string& module : target.seeds) {
    const size_t first = module.find("\"nodes\"");
    const size_t last = module.rfind("\"target\"", module.find(next_file, first));
    for (int run = 0; run < 4; ++run) {
      const size_t argument = module.find("\"as_int", first + random() % (last - first + 1));
      const size_t at = module.find_first_of(number_letters, argument);
      if (at == std::string::npos) continue;
      const size_t length = module.find_first_not_of(number_letters, at) - at;
      const char* number = edge_numbers[random() % edge_numbers.size()];
      require_no_bug(target, std::string(module).replace(at, length, number));
    }
  }
}

}  // namespace
}  // namespace convoy::fuzz
