#include "text.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/base/units.h"
#include "convoy/data/text.h"
#include "convoy/io/text/unicode.h"
#include "convoy/io/text/utf8.h"
#include "partition.h"
#include "sources/source.h"

namespace convoy {
namespace {

constexpr int64_t text_piece_bytes = 1 << 20;

using TokenUse = std::function<void(const std::string&)>;
using TokenNumbers = std::unordered_map<std::string, int64_t>;

void for_each_character(TextReader& reader, const TokenUse& use) {
  for (std::string text; !(text = reader.next()).empty();) {
    for (std::string_view rest = text; !rest.empty();) {
      const size_t length = character_length(rest);
      use(std::string(rest.substr(0, length)));
      rest.remove_prefix(length);
    }
  }
}

void for_each_word(TextReader& reader, const TokenUse& use) {
  std::string word;
  bool is_line_open = false;
  const auto take = [&](const std::string& character) {
    is_line_open = character != "\n";
    if (!contains(" \t\r\n\f\v", character)) {
      word += character;
      if (std::ssize(word) <= input_limit::word_bytes) return;
      throw InputError(
          "a word is over the limit of {}; put blanks between words, or give --tokens char",
          format_bytes(input_limit::word_bytes));
    }
    if (!word.empty()) use(word);
    word.clear();
    if (!is_line_open) use(end_of_line_token);
  };
  for_each_character(reader, take);
  if (is_line_open) take("\n");
}

struct TextSplit {
  std::vector<Path> files;
  int64_t tokens = 0;

  void for_each_token(const ConvertOptions& options, const TokenUse& use) const {
    for (const Path& file : files) {
      try {
        TextReader reader(inflated(open_stream(file)), options.encoding);
        (options.tokens == "word" ? for_each_word : for_each_character)(reader, use);
      } catch (const InputError& error) {
        throw InputError("cannot convert {}: {}", file, error.what());
      }
    }
  }
};

/// Words go by frequency, and characters by their code. With a `limit`, the rarest make way for
/// the unknown token.
std::vector<std::string> vocabulary_of(TokenNumbers counts, bool by_word, int64_t limit) {
  const bool is_cut = limit > 0 && std::ssize(counts) > limit;
  if (is_cut) counts.erase(unknown_token);
  std::vector<std::pair<int64_t, std::string>> ranked;
  ranked.reserve(counts.size());
  for (const auto& [token, count] : counts) ranked.emplace_back(-count, token);
  std::ranges::sort(ranked);
  if (is_cut) {
    log_warning("the {} rarest tokens become {}", std::ssize(ranked) - limit + 1, unknown_token);
    ranked.resize(limit - 1);
  }
  std::vector<std::string> vocabulary;
  vocabulary.reserve(ranked.size() + 1);
  for (const auto& [rank, token] : ranked) vocabulary.push_back(token);
  if (!by_word) std::ranges::sort(vocabulary);
  if (is_cut) vocabulary.emplace_back(unknown_token);
  return vocabulary;
}

/// Validation and then test text are cut from the end, since text has an order.
std::vector<SplitHeader> cut_into_splits(const std::string& name, int64_t tokens,
                                         const Partition& partition) {
  std::vector<SplitHeader> splits{{.name = name, .rows = tokens}};
  for (const auto& [tail, fraction] :
       {std::pair{"val", partition.val_fraction}, {"test", partition.test_fraction}}) {
    if (fraction == 0) continue;
    splits.push_back({.name = tail, .rows = std::llround(fraction * static_cast<double>(tokens))});
    splits.front().rows -= splits.back().rows;
  }
  for (const SplitHeader& split : splits) {
    if (split.rows > 0) continue;
    throw InputError("the split {} would get none of the {}; give more text", split.name,
                     count_of(tokens, "token"));
  }
  return splits;
}

/// Fills the splits one after the other.
class TokenWriter {
 public:
  TokenWriter(const DatasetHeader& header, DatasetWriter& writer)
      : header_(header), writer_(writer) {
    for (const std::string& token : header.vocabulary) numbers_.emplace(token, numbers_.size());
  }

  void add(const std::string& token) {
    auto found = numbers_.find(token);
    if (found == numbers_.end()) found = numbers_.find(unknown_token);
    if (found == numbers_.end() || is_done()) throw InputError("it changed while it was read");
    const SplitHeader& split = header_.splits[split_];
    const int64_t token_bytes = size_of(split.pixel_type);
    static_assert(std::endian::native == std::endian::little);
    const auto* low_bytes = reinterpret_cast<const std::byte*>(&found->second);
    pending_.insert(pending_.end(), low_bytes, low_bytes + token_bytes);
    if (++rows_ < split.rows && std::ssize(pending_) < text_piece_bytes) return;
    writer_.write(split_, rows_ - std::ssize(pending_) / token_bytes, pending_);
    pending_.clear();
    if (rows_ < split.rows) return;
    ++split_;
    rows_ = 0;
  }

  bool is_done() const { return split_ == header_.splits.size(); }

 private:
  const DatasetHeader& header_;
  DatasetWriter& writer_;
  TokenNumbers numbers_;
  std::vector<std::byte> pending_;
  size_t split_ = 0;
  int64_t rows_ = 0;
};

using TextSplits = std::map<std::string, TextSplit>;

DatasetHeader text_header(const TextSplits& texts, std::vector<std::string> vocabulary,
                          const Partition& partition) {
  std::vector<std::string> names;
  for (const auto& [name, text] : texts) names.push_back(name);
  const std::string shared = partition.is_asked() ? split_to_share(names, partition) : "";
  const size_t size = vocabulary.size();
  DatasetHeader header{.vocabulary = std::move(vocabulary)};
  for (const auto& [name, text] : texts) {
    for (SplitHeader& split :
         cut_into_splits(name, text.tokens, name == shared ? partition : Partition())) {
      split.pixel_type = size <= 1 << 8 ? DType::u8 : size <= 1 << 16 ? DType::u16 : DType::i32;
      header.splits.push_back(split);
    }
  }
  return header;
}

}  // namespace

std::unique_ptr<DatasetWriter> write_tokens(const ConvertOptions& options, const Tree& record) {
  const bool by_word = options.tokens == "word";
  TextSplits texts;
  for (const NamedSplit& each : sources_of(options)) {
    texts[each.name.empty() ? "train" : each.name].files.push_back(each.source);
  }
  TokenNumbers counts;
  int64_t total = 0;
  for (auto& [name, text] : texts) {
    const int64_t before = total;
    text.for_each_token(options, [&](const std::string& token) {
      ++counts[token];
      ++total;
    });
    text.tokens = total - before;
  }
  DatasetHeader header = text_header(
      texts, vocabulary_of(std::move(counts), by_word, options.max_vocabulary), options.partition);
  header.preprocessing = record;
  header.preprocessing.set("tokens", by_word ? "word" : "char");
  if (options.max_vocabulary > 0)
    header.preprocessing.set("max_vocabulary", options.max_vocabulary);

  auto writer = std::make_unique<DatasetWriter>(options.output, header);
  TokenWriter tokens(header, *writer);
  ProgressBar progress("converting", total);
  int64_t done = 0;
  for (const auto& [name, text] : texts) {
    text.for_each_token(options, [&](const std::string& token) {
      tokens.add(token);
      if (++done % 4096 == 0) progress.update(done);
    });
  }
  if (!tokens.is_done()) throw InputError("the text changed while it was read; convert it again");
  return writer;
}

}  // namespace convoy
