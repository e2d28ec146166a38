#include "numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace convoy::simulator {
namespace {

struct Fields {
  int fraction_bits;
  int bias;

  uint16_t infinity() const { return (2 * bias + 1) << fraction_bits; }
};

Fields fields_of(Format format) {
  return format == Format::fp16 ? Fields{10, 15} : Fields{7, 127};
}

using Table = std::array<float, 1 << 16>;

Table decode_all(Fields fields) {
  Table table{};
  for (int bits = 0; bits < 1 << 15; ++bits) {
    const int exponent = bits >> fields.fraction_bits;
    const int significand = bits - (std::max(exponent, 1) - 1) * (1 << fields.fraction_bits);
    table[bits] = std::ldexp(static_cast<float>(significand),
                             std::max(exponent, 1) - fields.bias - fields.fraction_bits);
    if (bits >= fields.infinity()) table[bits] = bits == fields.infinity() ? INFINITY : NAN;
    table[bits + (1 << 15)] = -table[bits];
  }
  return table;
}

uint16_t encode(float value, Fields fields) {
  const int sign = std::signbit(value) ? 1 << 15 : 0;
  if (!std::isfinite(value)) return sign | fields.infinity() | (std::isnan(value) ? 1 : 0);
  const int own_exponent = static_cast<int>(std::bit_cast<uint32_t>(value) >> 23 & 0xff) - 127;
  const int exponent = std::max(own_exponent, 1 - fields.bias);
  const auto per_unit =
      std::bit_cast<double>(static_cast<uint64_t>(1023 + fields.fraction_bits - exponent) << 52);
  const int64_t significand = std::llrint(std::abs(value) * per_unit);
  const int64_t bits = (int64_t{exponent + fields.bias - 1} << fields.fraction_bits) + significand;
  return sign | std::min<int64_t>(bits, fields.infinity());
}

}  // namespace

Floats::Floats(const void* stored, size_t count, Format format)
    : stored_(const_cast<void*>(stored)), format_(format) {
  if (format == Format::fp32) return;
  static const Table halves = decode_all(fields_of(Format::fp16));
  static const Table brains = decode_all(fields_of(Format::bf16));
  const Table& table = format == Format::fp16 ? halves : brains;
  copy_.resize(count);
  for (size_t i = 0; i < count; ++i) copy_[i] = table[static_cast<const uint16_t*>(stored)[i]];
}

void Floats::write_back() const {
  const Fields fields = fields_of(format_);
  for (size_t i = 0; i < copy_.size(); ++i) {
    static_cast<uint16_t*>(stored_)[i] = encode(copy_[i], fields);
  }
}

}  // namespace convoy::simulator
