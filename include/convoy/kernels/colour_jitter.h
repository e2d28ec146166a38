// Brightness, contrast, saturation and hue, by random amounts and in a random order.
#pragma once

#include "convoy/kernels/math.h"
#include "convoy/kernels/random.h"

namespace convoy::kernels {

enum class Adjustment : int32_t { brightness, contrast, saturation, hue };

/// What happens to one sample, in order.
struct Jitter {
  int32_t steps;
  int32_t contrast_step;  ///< `steps` if there is none.
  Adjustment adjustment[4];
  float amount[4];
};

/// One jitter per column. Block 0 of a sample's draws holds the four amounts. Block 1 holds a word
/// for each adjustment too, and sorting by those gives the order.
struct ChooseJitters {
  static constexpr const char* name = "choose_jitters";
  RandomStream random;
  const SlotInfo* slot;
  UniformRange amounts[4];  ///< By Adjustment, as is `used`.
  bool used[4];
  Jitter* jitters;

  CONVOY_KERNEL void run(int64_t /*row*/, int64_t sample) const {
    const FourWords bits = random.draw(*slot, sample, 0);
    const FourWords ranks = random.draw(*slot, sample, 1);
    Jitter jitter{};
    for (const bool is_used : used) jitter.steps += is_used ? 1 : 0;
    jitter.contrast_step = jitter.steps;
    for (int i = 0; i < 4; ++i) {
      if (!used[i]) continue;
      int step = 0;
      for (int j = 0; j < 4; ++j) {
        const bool earlier = j < i ? ranks.word[j] <= ranks.word[i] : ranks.word[j] < ranks.word[i];
        if (used[j] && earlier) ++step;
      }
      jitter.adjustment[step] = static_cast<Adjustment>(i);
      jitter.amount[step] = amounts[i].at(bits.word[i]);
      if (jitter.adjustment[step] == Adjustment::contrast) jitter.contrast_step = step;
    }
    jitters[sample] = jitter;
  }
};

/// Lane i is source[i * Stride].
template <class V, int Stride>
CONVOY_KERNEL V load_every(const float* source) {
  if constexpr (width<V> == 1) {
    return *source;
  } else {
    V value{};
    for (int lane = 0; lane < width<V>; ++lane) value[lane] = source[int64_t{lane} * Stride];
    return value;
  }
}

template <class V, int Stride>
CONVOY_KERNEL void store_every(float* destination, V value) {
  if constexpr (width<V> == 1) {
    *destination = value;
  } else {
    for (int lane = 0; lane < width<V>; ++lane) destination[int64_t{lane} * Stride] = value[lane];
  }
}

/// Adjacent pixels, one to a lane. Grey ones have a single channel.
template <class V, int Channels>
struct Colour {
  V channel[Channels];

  CONVOY_KERNEL void read(const float* pixels) {
    for (int c = 0; c < Channels; ++c) channel[c] = load_every<V, Channels>(pixels + c);
  }

  CONVOY_KERNEL void write(float* pixels) const {
    for (int c = 0; c < Channels; ++c) store_every<V, Channels>(pixels + c, channel[c]);
  }

  CONVOY_KERNEL V grey() const {
    if constexpr (Channels == 1) {
      return channel[0];
    } else {
      return channel[0] * 0.2989F + channel[1] * 0.587F + channel[2] * 0.114F;
    }
  }

  /// Multiplies the distance from `origin` by `factor`, within black and white.
  CONVOY_KERNEL void stretch(V origin, float factor, float white) {
    for (V& value : channel) value = clamp(value * factor + origin * (1 - factor), 0, white);
  }

  /// Moves the hue by up to half a turn. HSV's value and saturation stay.
  CONVOY_KERNEL void turn_hue(float turns) {
    const V r = channel[0];
    const V g = channel[1];
    const V b = channel[2];
    const V high = larger(larger(r, g), b);
    const V chroma = high - smaller(smaller(r, g), b);
    // In sixths of a turn: red is at 0, green at 2 and blue at 4.
    const V primary = select(high == r, V{}, select(high == g, splat<V>(2), splat<V>(4)));
    const V lean = select(high == r, g - b, select(high == g, b - r, r - g));
    const V hue = primary + lean / select(chroma == 0.0F, splat<V>(1), chroma) + 6 * turns;
    for (int c = 0; c < 3; ++c) {
      // A channel is full within one sixth of its own hue, and lowest beyond two.
      const V ahead = hue - static_cast<float>(2 * c);
      const V nearest = ahead - rint(ahead * (1.0F / 6)) * 6.0F;
      channel[c] = high - chroma * clamp(larger(nearest, -nearest) - 1.0F, 0, 1);
    }
  }
};

/// Over the grid (sample, position). Contrast needs the mean grey of all that came before it, so
/// there are two passes: without `means` it does the steps before contrast, and with them the rest.
template <int Channels>
struct JitterColours {
  static constexpr const char* name = Channels == 1 ? "jitter_grey" : "jitter_rgb";
  const float* x;
  const Jitter* jitters;
  const float* means;  ///< [sample]
  int64_t positions;
  float white;
  float* y;
  float* grey;  ///< [sample, position], of y. May be null.

  template <class V>
  CONVOY_KERNEL void run(int64_t sample, int64_t position) const {
    const Jitter& jitter = jitters[sample];
    const int64_t pixel = sample * positions + position;
    Colour<V, Channels> colour;
    colour.read(x + pixel * Channels);
    const int end = means == nullptr ? jitter.contrast_step : jitter.steps;
    for (int step = means == nullptr ? 0 : jitter.contrast_step; step < end; ++step) {
      const Adjustment adjustment = jitter.adjustment[step];
      const float amount = jitter.amount[step];
      if (adjustment == Adjustment::brightness) {
        colour.stretch(V{}, amount, white);
      } else if (adjustment == Adjustment::saturation) {
        colour.stretch(colour.grey(), amount, white);
      } else if (adjustment == Adjustment::hue) {
        if constexpr (Channels == 3) colour.turn_hue(amount);
      } else if (means != nullptr) {
        colour.stretch(splat<V>(means[sample]), amount, white);
      }
    }
    colour.write(y + pixel * Channels);
    if (grey != nullptr) store(grey + pixel, colour.grey());
  }
};

using ColourJitterKernels = KernelList<ChooseJitters, JitterColours<1>, JitterColours<3>>;

}  // namespace convoy::kernels
