#include "stored_text.h"

#include "convoy/base/error_context.h"
#include "convoy/base/hash.h"
#include "convoy/base/input_limits.h"
#include "convoy/data/dataset_writer.h"
#include "convoy/io/text/prompt.h"
#include "foreign/locate.h"

namespace convoy {
namespace {

constexpr int64_t tokens_per_list = 1 << 12;
constexpr int64_t lengths_per_read = 1 << 13;
constexpr const char* end_token_key = "end_token";

std::string path_of_tokenizer_file(const std::string& name) {
  return "tokenizer/" + name;
}

bool has_tokenizer(const h5::File& file) {
  return file.has_array(path_of_tokenizer_file(main_tokenizer_file));
}

TokenizerFiles tokenizer_files_of(const h5::File& file) {
  TokenizerFiles files;
  for (const std::string& name : stored_tokenizer_files(file)) {
    const h5::Array array = file.array(path_of_tokenizer_file(name));
    if (array.shape().size() != 1 || !array.holds(DType::u8) ||
        array.shape()[0] > input_limit::tokenizer_file_bytes) {
      array.place().fail("it must hold the file's bytes, up to the limit of {}",
                         input_limit::tokenizer_file_bytes);
    }
    std::string& text = files[name] = std::string(array.shape()[0], '\0');
    if (!text.empty()) array.read({0, std::ssize(text)}, DType::u8, text.data());
  }
  return files;
}

std::unique_ptr<Tokenizer> read_bpe_tokenizer(const h5::File& file) {
  TokenizerFiles files = tokenizer_files_of(file);
  return with_context(fmt::format("cannot use the tokenizer in {}", file.place().file),
                      [&] { return make_bpe_tokenizer(std::move(files)); });
}

/// `convert` notes the size and the hash, which spares each rank the parsing.
void describe_tokenizer(const h5::File& file, DatasetInfo& info) {
  const h5::Array array = file.array(path_of_tokenizer_file(main_tokenizer_file));
  if (const Tree size = array.attribute("size"); file.is_sealed() && size.is(Tree::Kind::integer)) {
    info.vocabulary = std::clamp<int64_t>(size.integer(), 1, input_limit::vocabulary);
    info.vocabulary_hash = array.text_attribute("hash");
    return;
  }
  const std::unique_ptr<Tokenizer> tokenizer = read_bpe_tokenizer(file);
  info.vocabulary = tokenizer->size();
  info.vocabulary_hash = tokenizer->hash();
}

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
void describe_list(const h5::File& file, DatasetInfo& info) {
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

Vocabulary read_vocabulary(const h5::File& file) {
  const h5::Array array = vocabulary_array(file);
  Vocabulary vocabulary;
  const int64_t count = array.shape()[0];
  for (int64_t first = 0; first < count; first += tokens_per_list) {
    const Tree list = array.read_list({first, std::min(first + tokens_per_list, count)});
    for (const Tree& token : list.items()) vocabulary.tokens.push_back(token.text());
  }
  const Tree record = preprocessing_record(file);
  vocabulary.by_word = record.text_or("tokens", "") == "word";
  vocabulary.has_end = count > 0 && record.has(end_token_key);
  return vocabulary;
}

}  // namespace

void describe_vocabulary(const h5::File& file, DatasetInfo& info) {
  if (has_tokenizer(file)) return describe_tokenizer(file, info);
  if (file.has_array("vocabulary")) describe_list(file, info);
}

std::vector<std::string> stored_tokenizer_files(const h5::File& file) {
  return filtered<std::string>(
      {tokenizer_file_names.begin(), tokenizer_file_names.end()},
      [&](const std::string& name) { return file.has_array(path_of_tokenizer_file(name)); });
}

bool read_records(const h5::File& file, const DatasetLocation& shard, Range places,
                  std::vector<StoredRecord>& records) {
  const std::string path = shard.split + "/lengths";
  if (!shard.inputs.empty() || !file.has_array(path)) return false;
  const h5::Array array = file.array(path);
  const Shape& shape = array.shape();
  if (shape.size() != 2 || shape[0] < 1 || shape[1] != 2 || !array.holds_numbers() ||
      array.holds_reals()) {
    array.place().fail(
        "it must have two integers for each record: the numbers of tokens in its prompt and in its "
        "response");
  }
  if (shape[0] > input_limit::array_rows) {
    array.place().fail("it is over the limit of {} records", input_limit::array_rows);
  }
  int64_t next = places.begin;
  std::vector<int32_t> lengths(2 * lengths_per_read);
  for (int64_t first = 0; first < shape[0]; first += lengths_per_read) {
    const Range rows{first, std::min(first + lengths_per_read, shape[0])};
    array.read(rows, DType::i32, lengths.data());
    for (int64_t i = 0; i < rows.size(); ++i) {
      const StoredRecord record{next, lengths[2 * i], lengths[2 * i + 1]};
      if (record.prompt < 1 || record.response < 1) {
        array.place().fail("record {} needs a token in its prompt, and one in its response",
                           first + i);
      }
      records.push_back(record);
      next = checked_add(next, record.size());
    }
  }
  if (next == places.end) return true;
  array.place().fail("it adds up to {} tokens, but the split has {}", next - places.begin,
                     places.size());
}

std::unique_ptr<Tokenizer> read_tokenizer(const Path& path) {
  const h5::File file = open_dataset_file(path);
  if (has_tokenizer(file)) return read_bpe_tokenizer(file);
  if (file.has_array("vocabulary")) return make_tokenizer(read_vocabulary(file));
  throw InputError("{} has no /vocabulary or /tokenizer, so its tokens cannot be turned into text",
                   path);
}

TokenizerFiles read_stored_tokenizer_files(const Path& path) {
  return tokenizer_files_of(open_dataset_file(path));
}

std::string read_prompt_template(const Path& path) {
  return preprocessing_record(open_dataset_file(path))
      .text_or(prompt_template_key, prompt_placeholder);
}

void store_vocabulary(const Vocabulary& vocabulary, DatasetHeader& header) {
  header.vocabulary = vocabulary.tokens;
  header.preprocessing.set("tokens", vocabulary.by_word ? "word" : "char");
  if (vocabulary.has_end) header.preprocessing.set(end_token_key, vocabulary.tokens.back());
}

void store_tokenizer(const Tokenizer& tokenizer, DatasetHeader& header) {
  for (const auto& [name, text] : tokenizer.files()) {
    ArrayFormat format{
        path_of_tokenizer_file(name), {std::ssize(text)}, h5::array_type('u', 1, false)};
    if (name == main_tokenizer_file) {
      format.attributes = Tree::table({{"size", tokenizer.size()}, {"hash", tokenizer.hash()}});
    }
    if (!text.empty()) header.arrays.push_back({format, text});
  }
  header.preprocessing.set("tokens", "bpe");
  if (const std::optional<int32_t> end = tokenizer.end_token()) {
    std::string text;
    tokenizer.decode(std::span(&*end, 1), text);
    header.preprocessing.set(end_token_key, text);
  }
}

void store_lengths(const std::string& split, std::span<const int32_t> lengths,
                   DatasetHeader& header) {
  const ArrayFormat format{split + "/lengths",
                           {std::ssize(lengths) / 2, 2},
                           h5::array_type('i', sizeof(int32_t), false)};
  header.arrays.push_back(
      {format, {reinterpret_cast<const char*>(lengths.data()), lengths.size_bytes()}});
  header.has_prompts = true;
}

}  // namespace convoy
