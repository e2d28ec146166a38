#include "records.h"

#include <tuple>

#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/data/text.h"
#include "convoy/io/text/json_records.h"
#include "convoy/io/text/prompt.h"

namespace convoy {
namespace {

[[noreturn]] void refuse_unknown_fields(const Tree& table) {
  for (const char* key : {"messages", "conversations"}) {
    if (!table.has(key)) continue;
    throw InputError(
        "'{}' lists the turns of a chat, which convoy does not read; write each answer as a record "
        "with a 'prompt' and a 'response'",
        key);
  }
  if (table.has("annotations") && table.has("images")) {
    throw InputError(
        "it looks like COCO's annotations, but SOURCE must hold the images themselves. If it has "
        "their captions, run: convoy convert FOLDER --captions FILE");
  }
  throw InputError(
      "it has neither a 'text' nor both a 'prompt' and a 'response', but {}; name the fields with "
      "--text-field, or with --prompt-field and --response-field",
      table.keys().empty() ? "no fields" : "the fields " + join_first(table.keys()));
}

}  // namespace

RecordReader::RecordReader(const ConvertOptions& options)
    : options_(options),
      template_(options.records.prompt_template.empty() ? default_prompt_template
                                                        : options.records.prompt_template) {}

const std::string* RecordReader::find_field(const Tree& table, const char* flag,
                                            const std::string& named,
                                            std::initializer_list<std::string_view> usual) const {
  const RecordFields& given = options_.records;
  const std::string* found = nullptr;
  for (const std::string& key : table.keys()) {
    if (!named.empty() && key == named) return &key;
    const bool is_taken = key == given.prompt || key == given.input || key == given.response;
    if (!named.empty() || is_taken || !is_among(lowercase(key), usual)) continue;
    if (found != nullptr) {
      throw InputError("it has both '{}' and '{}'; choose one with {}", *found, key, flag);
    }
    found = &key;
  }
  if (named.empty()) return found;
  throw InputError("it has no field '{}', which {} names; {}", named, flag,
                   suggest(named, table.keys()));
}

std::string RecordReader::use_field(const Tree& table, const std::string& key, bool may_be_null) {
  if (!is_among(key, used_keys_)) used_keys_.push_back(key);
  const Tree& value = table.at(key);
  if (value.is(Tree::Kind::text)) return value.text();
  if (value.is(Tree::Kind::integer)) return to_json(value);
  if (value.is(Tree::Kind::null) && may_be_null) return "";
  throw InputError("its '{}' must be a string, but is {}", key, value.describe());
}

std::pair<RecordReader::Kind, TextRecord> RecordReader::record_of(const Tree& table) {
  const RecordFields& given = options_.records;
  const std::string* prompt = nullptr;
  const std::string* input = nullptr;
  const std::string* response = nullptr;
  if (given.text.empty()) {
    response = find_field(table, "--response-field", given.response,
                          {"response", "completion", "output", "answer"});
  }
  if (response != nullptr) {
    prompt =
        find_field(table, "--prompt-field", given.prompt, {"prompt", "instruction", "question"});
    input = find_field(table, "--input-field", given.input, {"input", "context"});
  }
  const Kind kind = prompt != nullptr  ? Kind::prompt_and_response
                    : input != nullptr ? Kind::input_and_response
                                       : Kind::document;
  if (kind < kind_.value_or(kind)) {
    throw InputError("it lacks the {}, unlike the records before it",
                     response != nullptr ? "prompt" : "response");
  }
  if (kind == Kind::document) {
    const std::string* text = find_field(table, "--text-field", given.text, {"text"});
    if (text == nullptr || given.asks_for_prompts()) refuse_unknown_fields(table);
    return {kind, {.text = use_field(table, *text)}};
  }
  if (prompt == nullptr) std::swap(prompt, input);
  const std::string asked = use_field(table, *prompt);
  const std::string about = input != nullptr ? use_field(table, *input, true) : "";
  return {kind, {lay_out_prompt(template_, asked, about), use_field(table, *response)}};
}

void RecordReader::read(const Path& file, const std::function<void(TextRecord)>& use) {
  TextReader text(inflated(open_stream(file)), options_.encoding);
  visit_json_records(text, [&](const Tree& table, int64_t line) {
    const std::string place = fmt::format("the record at line {}", line);
    Kind kind = Kind::document;
    TextRecord record;
    try {
      std::tie(kind, record) = record_of(table);
    } catch (const InputError& error) {
      if (options_.skip_bad) {
        return skipped_.push_back(fmt::format("{}, line {}: {}", file, line, error.what()));
      }
      throw InputError("{}: {}{}", place, error.what(),
                       kind_ ? ". --skip-bad leaves such records out" : "");
    }
    // The earlier ones are at fault here, and it is too late to skip them.
    if (kind != kind_.value_or(kind)) {
      throw InputError(
          "{} has a prompt and a response, but those before it lack one; complete or remove them",
          place);
    }
    kind_ = kind;
    if (first_keys_.empty()) first_keys_ = table.keys();
    if (!record.prompt && record.text.empty()) {
      ++empty_documents_;
      return;
    }
    with_context(place, [&] { use(std::move(record)); });
  });
}

Tree RecordReader::report() const {
  const auto is_unused = [&](const std::string& key) { return !is_among(key, used_keys_); };
  if (const auto unused = filtered(first_keys_, is_unused); !unused.empty()) {
    log_info("using the fields {}, and not {}", join(used_keys_), join_first(unused));
  }
  if (empty_documents_ > 0) log_info("left out {}", count_of(empty_documents_, "empty text"));
  Tree record = Tree::table({{"fields", Tree::list_of(used_keys_)}});
  if (has_prompts()) record.set(prompt_template_key, template_);
  return record;
}

}  // namespace convoy
