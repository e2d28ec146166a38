// Kernels over token or class numbers. A negative one is padding.
#pragma once

#include "convoy/kernels/half.h"

namespace convoy::kernels {

/// y[i, c] = table[tokens[i], c], or 0 for padding and for a token beyond the table.
template <class T>
struct Embed {
  static constexpr const char* name = CONVOY_NAME_FOR(T, "embed");
  const int32_t* tokens;
  const T* table;
  int64_t rows;
  int64_t columns;
  float* y;

  template <class V>
  CONVOY_KERNEL void run(int64_t i, int64_t c) const {
    const bool is_known = tokens[i] >= 0 && tokens[i] < rows;
    store(y + i * columns + c, is_known ? load<V>(table + tokens[i] * columns + c) : V{});
  }
};

/// A place and its token as one number, which sorts by token and then by place.
CONVOY_KERNEL int64_t token_key(int32_t token, int64_t place) {
  return token * (int64_t{1} << 32) + place;
}
CONVOY_KERNEL int64_t token_in(int64_t key) {
  return key >> 32;
}
CONVOY_KERNEL int64_t place_in(int64_t key) {
  return key & INT32_MAX;
}

/// One pass of a merge sort of the places, over a grid of one row. It merges each `ways` sorted
/// runs into one. Each index finds its own key's rank by binary searches, and no two keys are
/// equal.
struct SortTokens {
  static constexpr const char* name = "sort_tokens";
  static constexpr int64_t ways = 8;
  const int32_t* tokens;
  const int64_t* keys;  ///< The last pass's result. The first pass reads the tokens.
  int64_t count;
  int64_t run_length;
  int64_t* merged;

  CONVOY_KERNEL int64_t key_at(int64_t i) const {
    return run_length == 1 ? token_key(tokens[i], i) : keys[i];
  }

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t i) const {
    const int64_t key = key_at(i);
    const int64_t group = i - i % (ways * run_length);
    int64_t rank = group;
    CONVOY_ROLLED
    for (int64_t way = 0; way < ways; ++way) {
      const int64_t first = group + way * run_length;
      int64_t low = first;
      for (int64_t high = first + run_length < count ? first + run_length : count; low < high;) {
        const int64_t middle = (low + high) / 2;
        const bool is_below = key_at(middle) < key;
        low = is_below ? middle + 1 : low;
        high = is_below ? high : middle;
      }
      rank += low - first;
    }
    merged[rank] = key;
  }
};

/// Over the grid (sorted key, column). A token's first key adds the gradients of all its places to
/// its row, if that is among the `rows` from `first_token` on that `dtable` holds.
struct EmbedGradient {
  static constexpr const char* name = "embed_gradient";
  const int64_t* keys;
  int64_t count;
  const float* dy;
  int64_t columns;
  int64_t first_token;
  int64_t rows;
  float* dtable;

  struct Run {
    int64_t begin;
    int64_t end;  ///< It equals `begin` where there is nothing to do.
    int64_t row;
  };

  CONVOY_KERNEL Run locate(int64_t i) const {
    const int64_t token = token_in(keys[i]);
    Run own{i, i, token - first_token};
    if (own.row < 0 || own.row >= rows || (i > 0 && token_in(keys[i - 1]) == token)) return own;
    while (own.end < count && token_in(keys[own.end]) == token) ++own.end;
    return own;
  }

  template <class V>
  CONVOY_KERNEL void run(Run own, int64_t c) const {
    if (own.end == own.begin) return;
    V sum{};
    for (int64_t i = own.begin; i < own.end; ++i)
      sum += load<V>(dy + place_in(keys[i]) * columns + c);
    float* total = dtable + own.row * columns + c;
    store(total, load<V>(total) + sum);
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

using TokenKernels = KernelList<Embed<float>, Embed<Bf16>, Embed<Fp16>, SortTokens, EmbedGradient,
                                DiscountPadding, OneHot, ToLabels>;

}  // namespace convoy::kernels
