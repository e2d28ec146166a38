// Low-level code throws an InputError with only the cause, such as "it is truncated", because it
// does not know the file's name. Its caller adds that.
#pragma once

#include "convoy/base/error.h"

namespace convoy {

/// Returns work(). An InputError from it gets `context` and a colon in front.
template <class Work>
auto with_context(const std::string& context, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", context, error.what());
  }
}

/// The same, with the context "cannot read NAME".
template <class Work>
auto while_reading(const std::string& name, const Work& work) {
  return with_context(fmt::format("cannot read {}", name), work);
}

}  // namespace convoy
