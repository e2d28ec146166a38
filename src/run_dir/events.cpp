// Five small messages are all that is written, which does not justify depending on protobuf. The
// field numbers are those of TensorBoard's event.proto and summary.proto.
#include "events.h"

#include <bit>
#include <boost/crc.hpp>
#include <cmath>

#include "convoy/base/clock.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are copied as they lie");

enum class WireType { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

enum EventField { wall_time = 1, event_step = 2, file_version = 3, summary = 5, session_log = 7 };
enum ValueField { tag = 1, simple_value = 2, image = 4 };
enum ImageField { image_height = 1, image_width = 2, encoded_image = 4 };
constexpr int summary_value = 1;
constexpr int session_status = 1;
constexpr int session_started = 1;

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

template <class Number>
Number read_number(std::istream& file) {
  Number number{};
  file.read(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

uint64_t read_varint(std::istream& file) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = read_number<uint8_t>(file);
    number |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return number;
}

std::string field_key(int field, WireType type) {
  return varint(field << 3 | static_cast<int>(type));
}

std::string integer_field(int field, uint64_t number) {
  return field_key(field, WireType::varint) + varint(number);
}

std::string bytes_field(int field, std::string_view bytes) {
  return (field_key(field, WireType::bytes) + varint(bytes.size())).append(bytes);
}

/// CRC-32C, rotated and offset as TFRecord asks.
uint32_t masked_crc(std::string_view bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xa282ead8;
}

/// EventTimes relies on the time and the step coming first.
std::string framed_event(double time, int64_t step, EventField field, std::string_view content) {
  const std::string event = field_key(wall_time, WireType::fixed64) + bytes_of(time) +
                            integer_field(event_step, step) + bytes_field(field, content);
  const std::string length = bytes_of<uint64_t>(event.size());
  return length + bytes_of(masked_crc(length)) + event + bytes_of(masked_crc(event));
}

uint32_t big_endian_at(std::string_view bytes, size_t offset) {
  uint32_t number = 0;
  for (const char byte : bytes.substr(offset, 4)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

}  // namespace

std::string opening_events(double time) {
  return framed_event(time, 0, file_version, "brain.Event:2") +
         framed_event(time, 0, session_log, integer_field(session_status, session_started));
}

std::string metrics_event(double time, const Tree& record) {
  std::string values;
  for (const std::string& name : record.keys()) {
    if (name == "step" || name == "kind") continue;
    const double value = record.real_or(name, NAN);
    const std::string label = fmt::format("{}/{}", record.at("kind").text(), name);
    values += bytes_field(summary_value,
                          bytes_field(tag, label) + field_key(simple_value, WireType::fixed32) +
                              bytes_of(std::isfinite(value) ? static_cast<float>(value) : NAN));
  }
  return framed_event(time, record.at("step").integer(), summary, values);
}

std::string grid_event(double time, int64_t step, std::string_view png) {
  constexpr size_t width_at = 16;
  constexpr size_t height_at = 20;
  if (!png.starts_with("\x89PNG") || png.size() < height_at + 4) return "";
  const std::string picture = integer_field(image_height, big_endian_at(png, height_at)) +
                              integer_field(image_width, big_endian_at(png, width_at)) +
                              bytes_field(encoded_image, png);
  const std::string value = bytes_field(tag, "samples") + bytes_field(image, picture);
  return framed_event(time, step, summary, bytes_field(summary_value, value));
}

EventTimes::EventTimes(const Path& file) : file_(file, std::ios::binary), time_(unix_time()) {}

double EventTimes::time_of(int64_t step) {
  while (step_ < step && read_next()) {
  }
  return time_;
}

bool EventTimes::read_next() {
  const auto length = read_number<uint64_t>(file_);
  if (read_number<uint32_t>(file_) != masked_crc(bytes_of(length)))
    file_.setstate(std::ios::failbit);
  file_.ignore();  // the field's key
  const auto time = read_number<double>(file_);
  file_.ignore();
  const uint64_t step = read_varint(file_);
  if (!file_) return false;
  time_ = time;
  step_ = static_cast<int64_t>(step);
  const size_t taken = 2 + sizeof time + varint(step).size();
  file_.ignore(static_cast<std::streamsize>(length - taken + sizeof(uint32_t)));
  return true;
}

}  // namespace convoy
