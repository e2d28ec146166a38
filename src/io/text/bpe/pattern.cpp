#include "pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "convoy/base/error.h"

namespace convoy::bpe {
namespace {

/// What a search writes to. Each thread has its own.
struct SearchState {
  SearchState() {
    if (!match || !context) throw std::bad_alloc();
    // A long run of blanks takes more steps than the default allows, though only a few for each.
    pcre2_set_match_limit(context.get(), UINT32_MAX);
  }

  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  int error = 0;
  PCRE2_SIZE place = 0;
  code_.reset(pcre2_compile(code_units(expression), expression.size(), PCRE2_UTF | PCRE2_UCP,
                            &error, &place, nullptr),
              pcre2_code_free);
  if (!code_) throw Error("PCRE2 fails with the error {}; use one that supports Unicode", error);
  // Where the system forbids this, the interpreter finds the same matches.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::optional<Span> Pattern::find(std::string_view text, size_t from) const {
  if (from >= text.size()) return std::nullopt;
  thread_local const SearchState state;
  const int result = pcre2_match(code_.get(), code_units(text), text.size(), from,
                                 PCRE2_NO_UTF_CHECK, state.match.get(), state.context.get());
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) throw Error("PCRE2 fails with the error {} as it splits the text", result);
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(state.match.get());
  return Span{ends[0], ends[1]};
}

}  // namespace convoy::bpe
