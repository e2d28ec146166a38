#include "payloads.h"

#include <bit>
#include <cmath>
#include <tuple>

#include "convoy/base/error_context.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/unaligned.h"
#include "schema.h"

namespace convoy::pt2 {
namespace {

struct Float16 {
  uint16_t bits;

  explicit operator float() const {
    const int exponent = (bits >> 10) & 31;
    const int fraction = bits & 1023;
    float size = fraction == 0 ? HUGE_VALF : std::nanf("");
    if (exponent < 31) {
      size = std::ldexp(static_cast<float>(exponent == 0 ? fraction : fraction + 1024),
                        std::max(exponent, 1) - 25);
    }
    return (bits >> 15) != 0 ? -size : size;
  }
  explicit operator double() const { return static_cast<float>(*this); }
};

struct Bfloat16 {
  uint16_t bits;

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  explicit operator double() const { return static_cast<float>(*this); }
};

/// Calls use() with an element of the type.
template <class Use>
auto with_element(const std::string& dtype, const Use& use) {
  if (dtype == "float32") return use(float{});
  if (dtype == "float64") return use(double{});
  if (dtype == "float16") return use(Float16{});
  if (dtype == "bfloat16") return use(Bfloat16{});
  if (dtype == "bool" || dtype == "uint8") return use(uint8_t{});
  if (dtype == "int8") return use(int8_t{});
  if (dtype == "int16") return use(int16_t{});
  if (dtype == "int32") return use(int32_t{});
  if (dtype == "int64") return use(int64_t{});
  if (dtype == "uint16") return use(uint16_t{});
  if (dtype == "uint32") return use(uint32_t{});
  if (dtype == "uint64") return use(uint64_t{});
  throw InputError("convoy does not compute in {}; store it as real numbers of 16 bits or more",
                   dtype);
}

int64_t element_bytes(const std::string& dtype) {
  return with_element(dtype, [](auto element) -> int64_t { return sizeof element; });
}

bool is_contiguous(const Payload& payload) {
  int64_t stride = 1;
  for (size_t axis = payload.strides.size(); axis-- > 0;) {
    if (payload.meta.shape[axis] > 1 && payload.strides[axis] != stride) return false;
    stride *= payload.meta.shape[axis];
  }
  return true;
}

template <class Element, class Value>
void read_elements(const Members& members, const Payload& payload, std::span<Value> values) {
  constexpr auto width = static_cast<int64_t>(sizeof(Element));
  const auto read = [&](int64_t first, int64_t count) {
    const int64_t start = (payload.extent.begin + first) * width;
    return members.read(payload.member, {start, start + count * width});
  };
  if (is_contiguous(payload)) {
    // In pieces, so that a large table is not in memory twice.
    const int64_t piece = members.is_seekable(payload.member) ? 1 << 16 : std::ssize(values);
    for (int64_t first = 0; first < std::ssize(values); first += piece) {
      const int64_t count = std::min(piece, std::ssize(values) - first);
      const std::string bytes = read(first, count);
      Value* out = values.data() + first;
      if constexpr (std::is_same_v<Element, Value>) {
        std::memcpy(out, bytes.data(), bytes.size());
      } else {
        for (int64_t i = 0; i < count; ++i) {
          out[i] = static_cast<Value>(load_unaligned<Element>(bytes.data(), i));
        }
      }
    }
    return;
  }
  const std::string bytes = read(0, payload.extent.size());
  const Shape& shape = payload.meta.shape;
  Shape index(shape.size());
  int64_t offset = 0;
  for (Value& value : values) {
    value = static_cast<Value>(load_unaligned<Element>(bytes.data(), offset));
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        offset += payload.strides[axis];
        break;
      }
      offset -= (shape[axis] - 1) * payload.strides[axis];
      index[axis] = 0;
    }
  }
}

template <class Value>
void read_values(const Members& members, const Payload& payload, std::span<Value> values) {
  ensure(std::ssize(values) == element_count(payload.meta.shape), "the buffer fits the tensor");
  if (values.empty()) return;
  with_element(payload.meta.dtype, [&]<class Element>(Element /*example*/) {
    read_elements<Element>(members, payload, values);
  });
}

Payload parse_payload(const Tree& json, const std::string& folder) {
  if (json.at("use_pickle").boolean()) {
    throw InputError(
        "it is pickled, and convoy unpickles nothing; replace a tensor subclass, such as a "
        "quantised or sharded weight, by a plain tensor");
  }
  constexpr int64_t strided_layout = 7;
  const Tree& meta = json.at("tensor_meta");
  if (meta.at("layout").integer() != strided_layout) {
    throw InputError("it is sparse; convert it with to_dense()");
  }
  Payload payload{.member = folder + json.at("path_name").text(),
                  .meta = parse_meta(meta),
                  .is_parameter = json.at("is_param").boolean()};
  const auto count = [](const Tree& number) {
    const int64_t value = number.at("as_int").integer();
    if (value < 0) throw InputError("it has a negative stride or offset");
    return value;
  };
  const Shape& shape = payload.meta.shape;
  payload.strides = transformed(list_items(meta.at("strides")), count);
  if (payload.strides.size() != shape.size()) throw InputError("it lacks a stride for each axis");
  if (element_count(shape) == 0) return payload;
  const int64_t first = count(meta.at("storage_offset"));
  payload.extent = {first, checked_add(first, 1)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t reach = checked_mul(shape[axis] - 1, payload.strides[axis]);
    payload.extent.end = checked_add(payload.extent.end, reach);
  }
  if (element_count(shape) > std::max(payload.extent.size(), input_limit::pt2_repeated_values)) {
    throw InputError("it is expanded to over the limit of {} values; expand it in forward()",
                     input_limit::pt2_repeated_values);
  }
  return payload;
}

/// In PyTorch, an update of a parameter would change whatever else lies in its memory.
void refuse_overlaps(std::vector<const Payload*> owners) {
  std::ranges::stable_sort(owners, {}, [](const Payload* payload) {
    return std::tie(payload->member, payload->extent.begin);
  });
  const Payload* furthest = nullptr;
  for (const Payload* payload : owners) {
    if (furthest != nullptr && furthest->member != payload->member) furthest = nullptr;
    if (furthest != nullptr && furthest->extent.end > payload->extent.begin &&
        (furthest->is_parameter || payload->is_parameter)) {
      throw InputError(
          "'{}' and '{}' share memory, but are not the same parameter; keep one, and take the view "
          "of it in forward(), or clone() the other",
          furthest->owner, payload->owner);
    }
    if (furthest == nullptr || payload->extent.end > furthest->extent.end) furthest = payload;
  }
}

}  // namespace

void add_payloads(const Tree& config, const std::string& folder, Payloads& payloads) {
  using View = std::tuple<std::string, int64_t, Shape, Shape, std::string, bool>;
  std::map<View, std::string> first_names;
  std::vector<const Payload*> owners;
  const Tree& entries = config.at("config");
  for (size_t i = 0; i < entries.keys().size(); ++i) {
    const std::string& name = entries.keys()[i];
    Payload parsed = with_context(fmt::format("the tensor '{}'", name),
                                  [&] { return parse_payload(entries.items()[i], folder); });
    Payload& payload = payloads[name] = std::move(parsed);
    payload.owner = name;
    if (payload.extent.empty()) continue;
    const View view{payload.member,  payload.extent.begin, payload.meta.shape,
                    payload.strides, payload.meta.dtype,   payload.is_parameter};
    payload.owner = first_names.emplace(view, name).first->second;
    if (payload.owner == name) owners.push_back(&payload);
  }
  refuse_overlaps(std::move(owners));
}

void require_present(const Members& members, const std::string& name, const Payload& payload) {
  with_context(fmt::format("the tensor '{}'", name), [&] {
    const int64_t bytes = checked_mul(payload.extent.end, element_bytes(payload.meta.dtype));
    if (bytes == 0 || bytes <= members.size(payload.member)) return;
    throw InputError(
        "the file lacks its values; export a module with real weights, not one on the meta device");
  });
}

void read_payload(const Members& members, const Payload& payload, std::span<float> values) {
  read_values(members, payload, values);
}

void read_payload(const Members& members, const Payload& payload, std::span<double> values) {
  read_values(members, payload, values);
}

}  // namespace convoy::pt2
