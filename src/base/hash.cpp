#include "convoy/base/hash.h"

// Inlined, since shuffling hashes a dozen numbers for each row. The analyzer misreads xxHash's
// code.
#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#include <fmt/format.h>
#include <xxhash.h>

#include <bit>
#include <new>

static_assert(std::endian::native == std::endian::little, "hashes and files are little-endian");

namespace convoy {
namespace {

XXH3_state_t* as_state(void* state) {
  return static_cast<XXH3_state_t*>(state);
}

}  // namespace

Hasher::Hasher()
    : state_(XXH3_createState(), [](void* state) { XXH3_freeState(as_state(state)); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(as_state(state_.get()));
}

void Hasher::add(const void* data, int64_t bytes) {
  XXH3_128bits_update(as_state(state_.get()), data, bytes);
}

void Hasher::add(std::string_view text) {
  const auto length = static_cast<int64_t>(text.size());
  add(&length, sizeof length);
  add(text.data(), length);
}

std::string Hasher::hex() const {
  const XXH128_hash_t digest = XXH3_128bits_digest(as_state(state_.get()));
  return fmt::format("{:016x}{:016x}", digest.high64, digest.low64);
}

[[gnu::flatten]] uint64_t hash64(uint64_t key, uint64_t value) {
  return XXH64(&value, sizeof value, key);
}

uint64_t hash64(uint64_t key, std::string_view text) {
  return XXH64(text.data(), text.size(), key);
}

}  // namespace convoy
