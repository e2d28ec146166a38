// Plain text, as tokens for language models.

#include <bit>
#include <cmath>

#include "arrangement.h"
#include "convoy/base/error_context.h"
#include "convoy/base/progress.h"
#include "convoy/io/text/tokenizer.h"
#include "sources/source.h"
#include "transfer.h"

namespace convoy {
namespace {

constexpr int64_t text_piece_bytes = 1 << 20;

struct TextSplit {
  std::vector<Path> files;
  int64_t tokens = 0;

  void for_each_document(const std::string& encoding,
                         const std::function<void(TextReader&)>& use) const {
    for (const Path& file : files) {
      with_context(fmt::format("cannot convert {}", file), [&] {
        TextReader document(inflated(open_stream(file)), encoding);
        use(document);
      });
    }
  }
};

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
      : header_(header), writer_(writer) {}

  void add(int32_t token) {
    if (is_done()) throw InputError("it changed while it was read");
    const SplitHeader& split = header_.splits[split_];
    const int64_t token_bytes = size_of(split.pixel_type);
    static_assert(std::endian::native == std::endian::little);
    const auto* low_bytes = reinterpret_cast<const std::byte*>(&token);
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

  std::vector<std::byte> pending_;
  size_t split_ = 0;
  int64_t rows_ = 0;
};

using TextSplits = std::map<std::string, TextSplit>;

DatasetHeader text_header(const TextSplits& texts, std::vector<std::string> vocabulary,
                          const Partition& partition) {
  const std::string shared = partition.is_asked() ? split_to_share(keys_of(texts), partition) : "";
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
  VocabularyBuilder builder(by_word);
  int64_t total = 0;
  for (auto& entry : texts) {
    TextSplit& text = entry.second;
    text.for_each_document(options.encoding,
                           [&](TextReader& document) { text.tokens += builder.add(document); });
    total += text.tokens;
  }
  Vocabulary vocabulary = std::move(builder).build(options.max_vocabulary);
  DatasetHeader header = text_header(texts, vocabulary.tokens, options.partition);
  header.preprocessing = record;
  header.preprocessing.set("tokens", by_word ? "word" : "char");
  if (options.max_vocabulary > 0)
    header.preprocessing.set("max_vocabulary", options.max_vocabulary);

  auto writer = std::make_unique<DatasetWriter>(options.output, header);
  TokenWriter tokens(header, *writer);
  ProgressBar progress("converting", total);
  int64_t done = 0;
  const std::unique_ptr<Tokenizer> tokenizer = make_tokenizer(std::move(vocabulary));
  const auto write = [&](int32_t token) {
    tokens.add(token);
    if (++done % 4096 == 0) progress.update(done);
  };
  for (const auto& [name, text] : texts) {
    text.for_each_document(options.encoding, [&](TextReader& document) {
      tokenizer->encode_document(document, write);
    });
  }
  if (!tokens.is_done()) throw InputError("the text changed while it was read; convert it again");
  return writer;
}

}  // namespace convoy
