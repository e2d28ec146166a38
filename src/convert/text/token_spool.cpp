#include "token_spool.h"

#include <bit>
#include <cstring>

#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/base/retry.h"
#include "parallel.h"

namespace convoy {
namespace {

constexpr int64_t waiting_bytes_per_thread = 1 << 20;
constexpr int64_t most_waiting_bytes = 64 << 20;
constexpr double seconds_between_reports = 60;

DType type_for_tokens(int64_t size) {
  return size <= 1 << 8 ? DType::u8 : size <= 1 << 16 ? DType::u16 : DType::i32;
}

}  // namespace

TokenSpool::TokenSpool(const Tokenizer& tokenizer, const ConvertOptions& options)
    : tokenizer_(tokenizer),
      options_(options),
      type_(type_for_tokens(tokenizer.size())),
      file_(PendingFile(options.output).temporary(),
            std::ios::in | std::ios::out | std::ios::binary) {
  check_written();
}

void TokenSpool::add_passage(std::string text) {
  add({.content = {.text = std::move(text)}});
}

void TokenSpool::add_record(TextRecord record) {
  if (std::ssize(records_) + std::ssize(waiting_) == input_limit::array_rows) {
    throw InputError("the records are over the limit of {}; convert them in parts",
                     input_limit::array_rows);
  }
  add({std::move(record), true});
}

void TokenSpool::add(Waiting item) {
  const auto& [prompt, text] = item.content;
  waiting_bytes_ += std::ssize(text) + (prompt ? std::ssize(*prompt) : 0) + int64_t{sizeof item};
  waiting_.push_back(std::move(item));
  if (waiting_bytes_ >= std::min(options_.threads * waiting_bytes_per_thread, most_waiting_bytes))
    flush();
}

void TokenSpool::encode(Waiting& item) const {
  const auto& [prompt, text] = item.content;
  if (prompt) {
    item.tokens = tokenizer_.encode_prompt(*prompt);
    item.prompt_tokens = std::ssize(item.tokens);
  } else if (item.is_record) {
    item.tokens = tokenizer_.first_tokens();
  }
  append(item.tokens, tokenizer_.encode(text));
  if (item.is_record) item.tokens.push_back(tokenizer_.end_token().value());
}

void TokenSpool::store(const Waiting& item) {
  static_assert(std::endian::native == std::endian::little);
  const int64_t count = std::ssize(item.tokens);
  const int64_t width = size_of(type_);
  std::string low_bytes(count * width, '\0');
  for (int64_t i = 0; i < count; ++i) std::memcpy(&low_bytes[i * width], &item.tokens[i], width);
  file_.write(low_bytes.data(), std::ssize(low_bytes));
  tokens_ += count;
  if (!item.is_record) return;
  records_.push_back(
      {static_cast<int32_t>(item.prompt_tokens), static_cast<int32_t>(count - item.prompt_tokens)});
}

void TokenSpool::flush() {
  parallel_for({0, std::ssize(waiting_)}, options_.threads,
               [&](int64_t i) { encode(waiting_[i]); });
  for (const Waiting& item : waiting_) store(item);
  check_written();
  waiting_.clear();
  waiting_bytes_ = 0;
  if (since_report_.seconds() < seconds_between_reports) return;
  log_info("encoded {} so far", count_of(tokens_, "token"));
  since_report_.restart();
}

void TokenSpool::check_written() {
  if (file_.flush()) return;
  throw WriteError("cannot write a temporary copy of the tokens beside {}: {}", options_.output,
                   std::strerror(errno));
}

void TokenSpool::read(int64_t count, std::vector<std::byte>& bytes) {
  if (!std::exchange(is_reading_, true)) file_.seekg(0);
  const int64_t more = count * size_of(type_);
  bytes.resize(bytes.size() + more);
  if (file_.read(reinterpret_cast<char*>(bytes.data() + bytes.size() - more), more)) return;
  throw Error("cannot read the temporary copy of the tokens: {}", std::strerror(errno));
}

}  // namespace convoy
