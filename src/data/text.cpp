#include "convoy/data/text.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/hdf5/chunks.h"
#include "foreign/locate.h"
#include "shards.h"

namespace convoy {
namespace {

constexpr int64_t open_text_bytes = 768 << 10;  // what HDF5 keeps for any open file
constexpr int64_t tokens_between_drops = 2 << 20;
constexpr int64_t tokens_per_list = 1 << 12;

h5::Array vocabulary_array(const h5::File& file) {
  h5::Array array = file.array("vocabulary");
  if (array.shape().size() != 1 || !array.holds_text()) array.place().fail("it must list texts");
  if (array.shape()[0] > input_limit::vocabulary) {
    array.place().fail("it is over the limit of {} tokens; convert the text with --max-vocabulary",
                       input_limit::vocabulary);
  }
  return array;
}

/// Its size, and a hash of some hundred tokens that are spread over it.
void describe_vocabulary(const h5::File& file, DatasetInfo& info) {
  if (!file.has_array("vocabulary")) return;
  const h5::Array array = vocabulary_array(file);
  info.vocabulary = array.shape()[0];
  Hasher hasher;
  const int64_t samples = std::min<int64_t>(info.vocabulary, 256);
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t row = share_of({0, info.vocabulary}, samples, i).end - 1;
    hasher.add(array.read_list({row, row + 1}).items().at(0).text());
  }
  info.vocabulary_hash = hasher.hex();
}

h5::Array token_array(const h5::File& file, const DatasetLocation& location) {
  const std::string path = location.inputs.empty() ? location.split + "/tokens" : location.inputs;
  if (!file.has_array(path)) {
    throw InputError(
        "{} has no array {}, but a language model needs text; convert a text file, or name an "
        "array of token numbers as `inputs`",
        location.file, path);
  }
  h5::Array tokens = file.array(path);
  if (tokens.shape().size() != 1 || !tokens.holds_numbers() || tokens.holds_reals()) {
    tokens.place().fail("tokens must be a vector of integers");
  }
  return tokens;
}

class TextDataset final : public Dataset {
 public:
  TextDataset(const std::vector<DatasetLocation>& shards, const TextCut& cut) : cut_(cut) {
    for (const DatasetLocation& shard : shards) add(shard);
    if (shards.size() > 1)
      info_.name += fmt::format(" and {}", count_of(std::ssize(shards) - 1, "more shard"));
    const int64_t targets = tokens_ - 1;
    const int64_t per_turn = checked_mul(cut.streams, cut.length);
    info_.rows = cut.streams * (cut.whole ? ceil_div(targets, per_turn) : targets / per_turn);
    info_.image_shape = {cut.length + 1};
    info_.pixel_type = DType::i32;
    if (info_.rows > 0) return;
    throw InputError(
        "{} has only {}, and needs {}; give more text, or lower batch or sequence_length",
        info_.name, count_of(tokens_, "token"), cut.whole ? 2 : per_turn + 1);
  }

  const DatasetInfo& info() const override { return info_; }

  void read(Range rows, RowBuffer& out, int64_t first) override {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    if (auto* labels = out.find<int32_t>(field::label, first)) std::fill_n(labels, rows.size(), 0);
    if (out.find(field::tokens) == nullptr) return;
    require_written();
    const std::lock_guard lock(mutex_);
    const int64_t run = cut_.streams == 1 ? rows.size() : 1;
    for (int64_t row = rows.begin; row < rows.end; row += run) {
      const int64_t window = row % cut_.streams * (info_.rows / cut_.streams) + row / cut_.streams;
      auto* tokens = out.find<int32_t>(field::tokens, first + row - rows.begin);
      read_tokens({window * cut_.length, (window + run) * cut_.length + 1}, tokens);
      // Neighbours share a token, so windows move apart, from the last.
      for (int64_t i = run - 1; i > 0; --i) {
        std::memmove(tokens + i * (cut_.length + 1), tokens + i * cut_.length, info_.row_bytes());
      }
    }
  }

  void require_written() override {
    const std::lock_guard lock(mutex_);
    if (is_written_) return;
    for (const Part& part : parts_) {
      if (!part.places.empty()) part.tokens.require_written({0, part.places.size()});
    }
    is_written_ = true;
  }

  void limit_labels(int64_t count) override {
    const std::lock_guard lock(mutex_);
    limit_ = count;
  }

  void bypass_page_cache() override {
    const std::lock_guard lock(mutex_);
    bypasses_page_cache_ = true;
  }

 private:
  struct Part {
    h5::File file;
    h5::Array tokens;
    Range places;
  };

  void add(const DatasetLocation& shard) {
    h5::File file = open_dataset_file(shard.file);
    h5::Array tokens = token_array(file, shard);
    DatasetInfo own{.name = fmt::format("{}:{}", shard.file.filename(),
                                        shard.inputs.empty() ? shard.split : shard.inputs)};
    describe_vocabulary(file, own);
    if (parts_.empty()) info_ = own;
    if (own.vocabulary_hash != info_.vocabulary_hash) {
      throw InputError(
          "{} has another vocabulary than {}, so their tokens do not match; convert them together",
          own.name, info_.name);
    }
    if (info_.files.empty() || info_.files.back() != shard.file) info_.files.push_back(shard.file);
    info_.refers_elsewhere = info_.refers_elsewhere || tokens.storage().is_elsewhere;
    info_.reading_bytes += reading_bytes(tokens) + open_text_bytes;
    info_.decoding_bytes = std::max(info_.decoding_bytes, decoding_bytes(tokens));
    const Range places{tokens_, checked_add(tokens_, tokens.shape()[0])};
    tokens_ = places.end;
    parts_.push_back({std::move(file), std::move(tokens), places});
  }

  void read_tokens(Range places, int32_t* tokens) {
    std::fill_n(tokens, places.size(), -1);
    for (const Part& part : parts_) {
      const Range held = intersect(places, part.places);
      if (held.empty()) continue;
      const Range stored{held.begin - part.places.begin, held.end - part.places.begin};
      int32_t* first = tokens + (held.begin - places.begin);
      part.tokens.read(stored, DType::i32, first);
      for (int64_t i = 0; i < held.size(); ++i) {
        if (first[i] >= 0 && first[i] < limit_) continue;
        part.tokens.place().fail(
            "position {} has the token {}, but the network knows only the tokens from 0 to {}; "
            "check its embedding and its last layer",
            stored.begin + i, first[i], limit_ - 1);
      }
    }
    undropped_ += places.size();
    if (!bypasses_page_cache_ || undropped_ < tokens_between_drops) return;
    for (const Part& part : parts_) part.tokens.drop_cached_pages();
    undropped_ = 0;
  }

  TextCut cut_;
  DatasetInfo info_;
  int64_t tokens_ = 0;

  std::mutex mutex_;  // Guards the members below.
  std::vector<Part> parts_;
  int64_t limit_ = INT32_MAX;
  bool is_written_ = false;
  bool bypasses_page_cache_ = false;
  int64_t undropped_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> open_text(const std::vector<DatasetLocation>& parts, const TextCut& cut,
                                   const Path& copies) {
  return std::make_unique<TextDataset>(find_shards(parts, copies), cut);
}

std::unique_ptr<Tokenizer> read_tokenizer(const Path& path) {
  const h5::File file = open_dataset_file(path);
  if (!file.has_array("vocabulary")) {
    throw InputError("{} has no /vocabulary, so its tokens cannot be turned into text", path);
  }
  const h5::Array array = vocabulary_array(file);
  Vocabulary vocabulary;
  const int64_t count = array.shape()[0];
  for (int64_t first = 0; first < count; first += tokens_per_list) {
    const Tree list = array.read_list({first, std::min(first + tokens_per_list, count)});
    for (const Tree& token : list.items()) vocabulary.tokens.push_back(token.text());
  }
  vocabulary.by_word = preprocessing_record(file).text_or("tokens", "") == "word";
  return make_tokenizer(std::move(vocabulary));
}

}  // namespace convoy
