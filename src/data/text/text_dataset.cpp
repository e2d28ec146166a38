#include "convoy/data/text.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/io/hdf5/chunks.h"
#include "foreign/locate.h"
#include "shards.h"
#include "stored_text.h"

namespace convoy {
namespace {

constexpr int64_t open_text_bytes = 768 << 10;  // what HDF5 keeps for any open file
constexpr int64_t tokens_between_drops = 2 << 20;
/// The bounds on one stream's page of tokens, and on the pages of all streams together.
constexpr int64_t most_page_tokens = 16 << 10;
constexpr int64_t most_paged_tokens = 2 << 20;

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

/// A command opens its data several times.
void warn_of_text_once(const std::string& message) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::lock_guard lock(mutex);
  if (given.insert(message).second) log_warning(message);
}

/// Leaves out the records whose prompt alone fills a row, and says what is lost of them all.
void fit_records(std::vector<StoredRecord>& records, int64_t length, const std::string& name) {
  const int64_t all = std::ssize(records);
  const int64_t longest = std::ranges::max(records, {}, &StoredRecord::size).size();
  if (longest <= length + 1) return;
  std::erase_if(records, [&](const StoredRecord& record) { return record.prompt > length; });
  if (records.empty()) {
    throw InputError("every prompt of {} is longer than sequence_length = {}; raise that to {}",
                     name, length, longest - 1);
  }
  const auto is_cut = [&](const StoredRecord& record) { return record.size() > length + 1; };
  warn_of_text_once(fmt::format(
      "sequence_length = {} cuts off the response in {} of the {} in {}, and leaves out {} whose "
      "prompt is too long; {} would hold them all",
      length, std::ranges::count_if(records, is_cut), count_of(all, "record"), name,
      all - std::ssize(records), longest - 1));
}

class TextDataset final : public Dataset {
 public:
  TextDataset(const std::vector<DatasetLocation>& shards, const TextCut& cut) : cut_(cut) {
    for (const DatasetLocation& shard : shards) add(shard, std::ssize(shards));
    if (shards.size() > 1)
      info_.name += fmt::format(" and {}", count_of(std::ssize(shards) - 1, "more shard"));
    info_.image_shape = {cut.length + 1};
    info_.pixel_type = DType::i32;
    if (records_.empty()) {
      cut_into_windows();
    } else {
      cut_into_records();
    }
  }

  const DatasetInfo& info() const override { return info_; }
  Concurrency concurrency() const override { return concurrency_; }

  void read(Range rows, RowBuffer& out, int64_t first) override {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    if (auto* labels = out.find<int32_t>(field::label, first)) std::fill_n(labels, rows.size(), 0);
    if (!records_.empty()) return read_record_rows(rows, out, first);
    if (out.find(field::tokens) == nullptr) return;
    require_written();
    if (cut_.streams > 1) return read_streams(rows, out, first);
    auto* tokens = out.find<int32_t>(field::tokens, first);
    const Range places{rows.begin * cut_.length, rows.end * cut_.length + 1};
    read_tokens(places, tokens);
    check_tokens(places, tokens);
    // Neighbours share a token, so windows move apart, from the last.
    for (int64_t i = rows.size() - 1; i > 0; --i) {
      std::memmove(tokens + i * (cut_.length + 1), tokens + i * cut_.length, info_.row_bytes());
    }
  }

  void require_written() override {
    if (is_written_) return;
    const std::lock_guard lock(checking_mutex_);
    if (is_written_) return;
    for (const Part& part : parts_) {
      if (!part.places.empty()) part.tokens.require_written({0, part.places.size()});
    }
    is_written_ = true;
  }

  void limit_labels(int64_t count) override { limit_ = count; }
  void bypass_page_cache() override { bypasses_page_cache_ = true; }
  void use_page_cache() override { bypasses_page_cache_ = false; }

 private:
  /// The tokens that a stream has read last. Without it, each window would cost a round trip.
  struct Page {
    std::mutex mutex;
    Range places;
    int32_t* tokens = nullptr;
  };

  struct Part {
    h5::File file;
    h5::Array tokens;
    Range places;
  };

  void add(const DatasetLocation& shard, int64_t shards) {
    h5::File file = open_dataset_file(shard.file);
    h5::Array tokens = token_array(file, shard);
    DatasetInfo own{.name = fmt::format("{}:{}", shard.file.filename(),
                                        shard.inputs.empty() ? shard.split : shard.inputs)};
    describe_vocabulary(file, own);
    if (parts_.empty()) info_ = own;
    tokens.read_directly(shards);
    concurrency_ = std::min(concurrency_, tokens.concurrency());
    if (own.vocabulary_hash != info_.vocabulary_hash) {
      throw InputError(
          "{} has another vocabulary than {}, so their tokens do not match; convert them together, "
          "or with the same --tokenizer",
          own.name, info_.name);
    }
    if (info_.files.empty() || info_.files.back() != shard.file) info_.files.push_back(shard.file);
    info_.refers_elsewhere = info_.refers_elsewhere || tokens.storage().is_elsewhere;
    info_.reading_bytes += reading_bytes(tokens) + open_text_bytes;
    info_.decoding_bytes = std::max(info_.decoding_bytes, decoding_bytes(tokens));
    info_.scratch_bytes = std::max(info_.scratch_bytes, scratch_bytes(tokens, DType::i32));
    info_.is_compressed = info_.is_compressed || tokens.storage().is_filtered;
    const Range places{tokens_, checked_add(tokens_, tokens.shape()[0])};
    tokens_ = places.end;
    const bool had_records = !records_.empty();
    if (read_records(file, shard, places, records_) != had_records && !parts_.empty()) {
      throw InputError("of {} and {}, only one holds prompts with responses; use one of them",
                       info_.name, own.name);
    }
    parts_.push_back({std::move(file), std::move(tokens), places});
  }

  void cut_into_windows() {
    const int64_t targets = tokens_ - 1;
    const int64_t per_turn = checked_mul(cut_.streams, cut_.length);
    info_.rows = cut_.streams * (cut_.whole ? ceil_div(targets, per_turn) : targets / per_turn);
    if (info_.rows <= 0) {
      throw InputError(
          "{} has only {}, and needs {}; give more text, or lower batch or sequence_length",
          info_.name, count_of(tokens_, "token"), cut_.whole ? 2 : per_turn + 1);
    }
    if (cut_.streams > 1) make_pages();
  }

  void cut_into_records() {
    info_.reading_bytes += static_cast<int64_t>(records_.capacity() * sizeof(StoredRecord));
    fit_records(records_, cut_.length, info_.name);
    info_.rows = std::ssize(records_);
    info_.extra = {field::targets, {cut_.length}, DType::i32};
  }

  void read_record_rows(Range rows, RowBuffer& out, int64_t first) {
    for (int64_t i = 0; i < rows.size(); ++i) {
      const StoredRecord& record = records_[rows.begin + i];
      const int64_t end = record.begin + std::min(record.size(), cut_.length + 1);
      if (auto* tokens = out.find<int32_t>(field::tokens, first + i)) {
        read_into_padding({record.begin, end}, 0, {tokens, tokens + cut_.length + 1});
      }
      if (auto* targets = out.find<int32_t>(field::targets, first + i)) {
        read_into_padding({record.begin + record.prompt, end}, record.prompt - 1,
                          {targets, targets + cut_.length});
      }
    }
  }

  /// Puts the tokens into `row` from the place `first` on, and -1 everywhere else.
  void read_into_padding(Range places, int64_t first, std::span<int32_t> row) {
    require_written();
    std::ranges::fill(row, -1);
    read_tokens(places, &row[first]);
    check_tokens(places, &row[first]);
  }

  void make_pages() {
    page_tokens_ = std::clamp<int64_t>(std::min(tokens_, most_paged_tokens) / cut_.streams, 1,
                                       most_page_tokens);
    paged_tokens_ = std::make_unique_for_overwrite<int32_t[]>(cut_.streams * page_tokens_);
    pages_ = std::vector<Page>(cut_.streams);
    for (int64_t i = 0; i < cut_.streams; ++i) pages_[i].tokens = &paged_tokens_[i * page_tokens_];
    info_.reading_bytes +=
        cut_.streams * (page_tokens_ * size_of(DType::i32) + int64_t{sizeof(Page)});
  }

  /// It takes one stream's rows after the other's, since those lie together in the text.
  void read_streams(Range rows, RowBuffer& out, int64_t first) {
    for (int64_t start = rows.begin; start < std::min(rows.end, rows.begin + cut_.streams);
         ++start) {
      const int64_t stream = start % cut_.streams;
      const std::lock_guard lock(pages_[stream].mutex);
      for (int64_t row = start; row < rows.end; row += cut_.streams) {
        const int64_t window = stream * (info_.rows / cut_.streams) + row / cut_.streams;
        const Range places{window * cut_.length, (window + 1) * cut_.length + 1};
        auto* tokens = out.find<int32_t>(field::tokens, first + row - rows.begin);
        read_by_way_of(pages_[stream], places, tokens);
        check_tokens(places, tokens);
      }
    }
  }

  void read_by_way_of(Page& page, Range places, int32_t* tokens) {
    if (places.size() > page_tokens_) return read_tokens(places, tokens);
    if (intersect(places, page.places) != places) {
      // Threads that read ahead come out of order, so the page reaches back a little too.
      const int64_t first = std::max<int64_t>(places.begin - (page_tokens_ - places.size()) / 4, 0);
      page.places = {};
      read_tokens({first, first + page_tokens_}, page.tokens);
      page.places = {first, first + page_tokens_};
    }
    std::copy_n(page.tokens + (places.begin - page.places.begin), places.size(), tokens);
  }

  /// Calls visit(part, its own places, how many of `places` come before) for each that holds any.
  template <class Visit>
  void visit_parts(Range places, const Visit& visit) const {
    for (const Part& part : parts_) {
      const Range held = intersect(places, part.places);
      if (held.empty()) continue;
      visit(part, Range{held.begin - part.places.begin, held.end - part.places.begin},
            held.begin - places.begin);
    }
  }

  void read_tokens(Range places, int32_t* tokens) {
    std::fill_n(tokens, places.size(), -1);
    visit_parts(places, [&](const Part& part, Range stored, int64_t before) {
      part.tokens.read(stored, DType::i32, tokens + before);
    });
    if (!bypasses_page_cache_ || (undropped_ += places.size()) < tokens_between_drops) return;
    undropped_ = 0;
    for (const Part& part : parts_) part.tokens.drop_cached_pages();
  }

  void check_tokens(Range places, const int32_t* tokens) const {
    const int64_t limit = limit_;
    visit_parts(places, [&](const Part& part, Range stored, int64_t before) {
      for (int64_t i = 0; i < stored.size(); ++i) {
        const int32_t token = tokens[before + i];
        if (token >= 0 && token < limit) continue;
        part.tokens.place().fail(
            "position {} has the token {}, but the network knows only the tokens from 0 to {}; "
            "check its embedding and its last layer",
            stored.begin + i, token, limit - 1);
      }
    });
  }

  TextCut cut_;
  DatasetInfo info_;
  Concurrency concurrency_ = Concurrency::across_reads;
  int64_t tokens_ = 0;
  std::vector<Part> parts_;
  std::vector<StoredRecord> records_;  // None in a plain text.

  int64_t page_tokens_ = 0;
  std::unique_ptr<int32_t[]> paged_tokens_;
  std::vector<Page> pages_;  // Each stream has one, if there are several.

  std::mutex checking_mutex_;
  std::atomic<bool> is_written_ = false;
  std::atomic<int64_t> limit_ = INT32_MAX;
  std::atomic<bool> bypasses_page_cache_ = false;
  std::atomic<int64_t> undropped_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> open_text(const std::vector<DatasetLocation>& parts, const TextCut& cut,
                                   const Path& copies) {
  return std::make_unique<TextDataset>(find_shards(parts, copies), cut);
}

bool holds_text(const DatasetLocation& location) {
  const DatasetLocation shard = find_shards({location}).front();
  return shard.inputs.empty() && open_dataset_file(shard.file).has_array(shard.split + "/tokens");
}

TextFacts describe_text(const std::vector<DatasetLocation>& parts) {
  TextFacts facts;
  for (const DatasetLocation& shard : find_shards(parts)) {
    const h5::File file = open_dataset_file(shard.file);
    DatasetInfo info;
    describe_vocabulary(file, info);
    facts.vocabulary = info.vocabulary;
    facts.vocabulary_hash = info.vocabulary_hash;
    const int64_t tokens = token_array(file, shard).shape()[0];
    facts.tokens = checked_add(facts.tokens, tokens);
    std::vector<StoredRecord> records;
    read_records(file, shard, {0, tokens}, records);
    facts.records += std::ssize(records);
    for (const StoredRecord& record : records) {
      facts.response_tokens += record.response;
      facts.longest_record = std::max(facts.longest_record, record.size());
    }
  }
  return facts;
}

}  // namespace convoy
