// Plain text and JSON records, as tokens for language models.

#include <cmath>

#include "arrangement.h"
#include "convoy/base/error_context.h"
#include "convoy/base/hash.h"
#include "convoy/base/progress.h"
#include "convoy/data/text.h"
#include "sources/source.h"
#include "token_spool.h"
#include "transfer.h"

namespace convoy {
namespace {

constexpr size_t passage_bytes = 64 << 10;
constexpr int64_t tokens_per_write = 1 << 19;

/// The sources of one split, before any fractions are taken from it.
struct TextSplit {
  std::vector<Path> files;
  Range tokens;  ///< This and `records` are places in the spool.
  Range records;
};

using TextSplits = std::map<std::string, TextSplit>;

/// Calls use_document() with a plain text, or use_record() with each record of a JSON file.
void read_text_source(const Path& file, const ConvertOptions& options, RecordReader& records,
                      const std::function<void(TextReader&)>& use_document,
                      const std::function<void(TextRecord)>& use_record) {
  if (is_json_name(file)) return records.read(file, use_record);
  TextReader document(inflated(open_stream(file)), options.encoding);
  use_document(document);
}

void for_each_file(const TextSplit& text, const std::function<void(const Path&)>& use) {
  for (const Path& file : text.files) {
    with_context(fmt::format("cannot convert {}", file), [&] { use(file); });
  }
}

Vocabulary find_vocabulary(const TextSplits& texts, const ConvertOptions& options) {
  VocabularyBuilder builder(options.tokens == "word");
  RecordReader records(options);
  const auto add_document = [&](TextReader& document) { builder.add(document); };
  const auto add_record = [&](const TextRecord& record) {
    if (record.prompt) builder.add_field(*record.prompt);
    builder.add_field(record.text);
  };
  for (const auto& [name, text] : texts) {
    for_each_file(text, [&](const Path& file) {
      read_text_source(file, options, records, add_document, add_record);
    });
  }
  return std::move(builder).build(options.max_vocabulary);
}

/// Also puts into the `header` what read_tokenizer() needs to make it again.
std::unique_ptr<Tokenizer> choose_tokenizer(const TextSplits& texts, const ConvertOptions& options,
                                            DatasetHeader& header) {
  if (options.tokenizer.empty()) {
    Vocabulary vocabulary = find_vocabulary(texts, options);
    store_vocabulary(vocabulary, header);
    if (options.max_vocabulary > 0)
      header.preprocessing.set("max_vocabulary", options.max_vocabulary);
    return make_tokenizer(std::move(vocabulary));
  }
  std::unique_ptr<Tokenizer> tokenizer = open_tokenizer(options.tokenizer);
  if (!tokenizer->end_token() && is_json_name(sources_of(options).front().source)) {
    throw InputError(
        "the tokenizer {} has no token to end a record with; name one as eos_token in a "
        "tokenizer_config.json beside its tokenizer.json",
        options.tokenizer);
  }
  store_tokenizer(*tokenizer, header);
  return tokenizer;
}

void encode_texts(TextSplits& texts, const Tokenizer& tokenizer, const ConvertOptions& options,
                  RecordReader& records, TokenSpool& spool) {
  const auto add_document = [&](TextReader& document) {
    tokenizer.cut_into_passages(document, passage_bytes,
                                [&](std::string text) { spool.add_passage(std::move(text)); });
  };
  const auto add_record = [&](TextRecord record) { spool.add_record(std::move(record)); };
  for (auto& [name, text] : texts) {
    text.tokens.begin = spool.tokens();
    text.records.begin = std::ssize(spool.records());
    for_each_file(text, [&](const Path& file) {
      const size_t before = spool.records().size();
      const size_t skipped = records.skipped().size();
      read_text_source(file, options, records, add_document, add_record);
      spool.flush();
      if (!is_json_name(file) || spool.records().size() > before) return;
      if (records.skipped().size() == skipped) throw InputError("it holds no text");
      throw InputError("none of its records is good; {}", records.skipped()[skipped]);
    });
    text.tokens.end = spool.tokens();
    text.records.end = std::ssize(spool.records());
  }
}

/// How many of a source's tokens or records a split gets.
struct Portion {
  std::string split;
  int64_t count = 0;
};

/// The split `name` itself, and then any for validation and for testing.
std::vector<Portion> portions_of(const std::string& name, int64_t count, const char* noun,
                                 const Partition& partition) {
  std::vector<Portion> portions{{name, count}};
  for (const auto& [tail, fraction] :
       {std::pair{"val", partition.val_fraction}, {"test", partition.test_fraction}}) {
    if (fraction == 0) continue;
    portions.push_back({tail, std::llround(fraction * static_cast<double>(count))});
    portions.front().count -= portions.back().count;
  }
  for (const Portion& portion : portions) {
    if (portion.count > 0) continue;
    throw InputError("the split {} would get none of the {}; give more text", portion.split,
                     count_of(count, noun));
  }
  return portions;
}

/// The index of each record's portion. Each portion draws its records at random from those that are
/// left, the last one first, so that the test split stays the same whatever becomes of the rest.
std::vector<uint8_t> deal_records(std::vector<Portion> portions, int64_t records, uint64_t seed) {
  std::vector<uint8_t> dealt(records);
  for (int64_t record = 0; record < records; ++record) {
    int64_t candidates = records - record;
    size_t index = portions.size() - 1;
    for (; index > 0; candidates -= portions[index--].count) {
      const uint64_t draw = hash64(hash64(seed, portions[index].split), record) % candidates;
      if (std::cmp_less(draw, portions[index].count)) break;
    }
    --portions[index].count;
    dealt[record] = static_cast<uint8_t>(index);
  }
  return dealt;
}

/// Which of the header's splits the tokens of a TextSplit go to.
struct Dealing {
  size_t first_split = 0;
  size_t splits = 0;
  std::span<const RecordLength> records;  ///< None in a plain text, whose splits follow each other.
  std::vector<uint8_t> places;            ///< For each record, counted from the first split.
};

/// Adds its splits to the `header`. Those of a plain text are cut from the end, since it has an
/// order.
Dealing add_splits(const std::string& name, const TextSplit& text, const Partition& partition,
                   const TokenSpool& spool, DatasetHeader& header) {
  const auto records = std::span(spool.records()).subspan(text.records.begin, text.records.size());
  const std::vector<Portion> portions =
      records.empty() ? portions_of(name, text.tokens.size(), "token", partition)
                      : portions_of(name, std::ssize(records), "record", partition);
  Dealing dealing{header.splits.size(), portions.size(), records,
                  deal_records(portions, std::ssize(records), partition.seed)};
  for (size_t index = 0; index < portions.size(); ++index) {
    int64_t tokens = records.empty() ? portions[index].count : 0;
    std::vector<int32_t> lengths;
    for (size_t i = 0; i < records.size(); ++i) {
      if (dealing.places[i] != index) continue;
      tokens += records[i].prompt + records[i].response;
      if (records[i].prompt > 0)
        lengths.insert(lengths.end(), {records[i].prompt, records[i].response});
    }
    header.splits.push_back(
        {.name = portions[index].split, .rows = tokens, .pixel_type = spool.type()});
    if (!lengths.empty()) store_lengths(portions[index].split, lengths, header);
  }
  return dealing;
}

/// Moves the spool's tokens to the dataset's splits.
class TokenWriter {
 public:
  TokenWriter(TokenSpool& spool, std::vector<int64_t> sizes, DatasetWriter& writer)
      : spool_(spool),
        writer_(writer),
        sizes_(std::move(sizes)),
        taken_(sizes_.size()),
        pending_(sizes_.size()),
        progress_("writing", spool.tokens()) {}

  void write(const Dealing& dealing) {
    for (size_t i = 0; i < dealing.records.size(); ++i) {
      const auto [prompt, response] = dealing.records[i];
      move(dealing.first_split + dealing.places[i], prompt + response);
    }
    for (size_t i = 0; i < dealing.splits && dealing.records.empty(); ++i) {
      move(dealing.first_split + i, sizes_[dealing.first_split + i]);
    }
  }

 private:
  void move(size_t split, int64_t count) {
    std::vector<std::byte>& pending = pending_[split];
    while (count > 0) {
      const int64_t more = std::min(count, tokens_per_write);
      spool_.read(more, pending);
      count -= more;
      taken_[split] += more;
      const int64_t held = std::ssize(pending) / size_of(spool_.type());
      if (held < tokens_per_write && taken_[split] < sizes_[split]) continue;
      writer_.write(split, taken_[split] - held, pending);
      pending.clear();
      progress_.update(written_ += held);
    }
  }

  TokenSpool& spool_;
  DatasetWriter& writer_;
  std::vector<int64_t> sizes_;  // These three are by split.
  std::vector<int64_t> taken_;
  std::vector<std::vector<std::byte>> pending_;
  ProgressBar progress_;
  int64_t written_ = 0;
};

}  // namespace

WrittenText write_tokens(const ConvertOptions& options, const Tree& record) {
  TextSplits texts;
  for (const NamedSplit& each : sources_of(options)) {
    texts[each.name.empty() ? "train" : each.name].files.push_back(each.source);
  }
  const Partition& partition = options.partition;
  const std::string shared = partition.is_asked() ? split_to_share(keys_of(texts), partition) : "";
  DatasetHeader header{.preprocessing = record};
  const std::unique_ptr<Tokenizer> tokenizer = choose_tokenizer(texts, options, header);
  RecordReader records(options);
  TokenSpool spool(*tokenizer, options);
  encode_texts(texts, *tokenizer, options, records, spool);
  if (!spool.records().empty()) header.preprocessing.merge(records.report());

  std::vector<Dealing> dealings;
  for (const auto& [name, text] : texts) {
    dealings.push_back(
        add_splits(name, text, name == shared ? partition : Partition(), spool, header));
  }
  std::vector<int64_t> sizes = transformed(header.splits, &SplitHeader::rows);
  auto dataset = std::make_unique<DatasetWriter>(options.output, std::move(header));
  TokenWriter writer(spool, std::move(sizes), *dataset);
  for (const Dealing& dealing : dealings) writer.write(dealing);
  return {std::move(dataset), records.skipped()};
}

}  // namespace convoy
