// Kernels over token or class numbers. A negative one is padding.
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

/// y[i, c] = table[tokens[i], c], or 0 for padding.
template <class T>
struct Embed {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "embed");
  const int32_t* tokens;
  const T* table;
  int64_t columns;
  float* y;

  template <class V>
  CONVOY_KERNEL void run(int64_t i, int64_t c) const {
    store(y + i * columns + c, tokens[i] < 0 ? V{} : load<V>(table + tokens[i] * columns + c));
  }
};

struct TokenLink {
  int32_t next;  ///< The token's next place, or the count of places.
  int32_t is_first;
};

/// Chains the places of each token, so that one index can gather its gradient. A place per column.
struct LinkTokens {
  static constexpr const char* name = "link_tokens";
  const int32_t* tokens;
  int32_t count;
  TokenLink* links;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t place) const {
    const int32_t token = tokens[place];
    int64_t next = place + 1;
    int64_t before = place - 1;
    while (token >= 0 && next < count && tokens[next] != token) ++next;
    while (token >= 0 && before >= 0 && tokens[before] != token) --before;
    links[place] = {static_cast<int32_t>(next), token >= 0 && before < 0 ? 1 : 0};
  }
};

/// A token's first place writes its row of the gradient. Other rows are left as they are.
struct EmbedGradient {
  static constexpr const char* name = "embed_gradient";
  const int32_t* tokens;
  const TokenLink* links;
  int32_t count;
  const float* dy;
  int64_t columns;
  float* dtable;

  template <class V>
  CONVOY_KERNEL void run(int64_t first, int64_t c) const {
    if (links[first].is_first == 0) return;
    V sum{};
    for (int64_t i = first; i < count; i = links[i].next) sum += load<V>(dy + i * columns + c);
    store(dtable + tokens[first] * columns + c, sum);
  }
};

/// Turns a mean over all of a sample's places into one over those that hold a token. The same
/// kernel on dy gives the gradient.
struct DiscountPadding {
  static constexpr const char* name = "discount_padding";
  const int32_t* tokens;
  int64_t places;
  const float* x;
  int64_t columns;
  float* y;

  struct Row {
    int64_t first;
    float scale;
  };

  CONVOY_KERNEL Row locate(int64_t sample) const {
    int64_t held = 0;
    for (int64_t i = 0; i < places; ++i) held += tokens[sample * places + i] < 0 ? 0 : 1;
    return {sample * columns, held > 0 ? static_cast<float>(places) / static_cast<float>(held) : 0};
  }

  template <class V>
  CONVOY_KERNEL void run(Row row, int64_t c) const {
    store(y + row.first + c, load<V>(x + row.first + c) * row.scale);
  }
};

struct OneHot {
  static constexpr const char* name = "one_hot";
  const int32_t* labels;
  int64_t classes;
  float* y;

  CONVOY_KERNEL void run(int64_t sample, int64_t c) const {
    y[sample * classes + c] = labels[sample] == c ? 1.0F : 0.0F;
  }
};

/// labels = x - 1, for whole x. Masks pass through augmentation as such floats.
struct ToLabels {
  static constexpr const char* name = "to_labels";
  const float* x;
  int32_t* labels;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    labels[i] = static_cast<int32_t>(x[i]) - 1;
  }
};

using TokenKernels = KernelList<Embed<float>, Embed<Bf16>, Embed<Fp16>, LinkTokens, EmbedGradient,
                                DiscountPadding, OneHot, ToLabels>;

}  // namespace convoy::kernels
