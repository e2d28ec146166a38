#include "table.h"

#include <fmt/ranges.h>
#include <bit>

#include "convoy/base/hash.h"
#include "convoy/model/images.h"
#include "convoy/model/network.h"

namespace convoy::selftest {
namespace {

double white_of(DType type) {
  if (type == DType::f32) return 1;
  return type == DType::u8 ? UINT8_MAX : UINT16_MAX;
}

ValueId apply_layers(Builder& builder, ValueId x, const std::string& toml) {
  Tree table = parse_toml(toml, "the table of cases");
  Tree no_blocks = Tree::table();
  NetworkSpec network = read_network(Section(table, "a case"), no_blocks);
  return open_network(network)->apply(builder, {{"input", x}}, {}).value;
}

ValueId apply_augment(Builder& builder, ValueId stored, const std::string& toml) {
  const TensorType type = builder.type(stored);
  JobSpec job;
  job.resolved = parse_toml(toml, "the table of cases");
  Section data = job.section("data");
  job.train.micro_batch = type.shape[0];
  job.data.mean = data.reals("mean", not_negative, {});
  job.data.std = data.reals("std", not_negative, {});
  Section augment = data.section("augment");
  job.data.augment.crop_padding = augment.integer("crop_padding", any_count, 0);
  job.data.augment.flip = augment.has("flip", Tree::Kind::boolean) && augment.flag("flip", false);
  const ValueId y =
      add_images(builder, job, {{type.shape.begin() + 1, type.shape.end()}, type.dtype});

  // The first node reads a feed of its own, where it should read the case's input.
  std::vector<Node> nodes = builder.program().take_nodes();
  nodes[0].inputs[0] = stored;
  for (Node& node : nodes) builder.program().append(std::move(node));
  return y;
}

}  // namespace

Input floats(const Shape& shape, double low, double high) {
  return {{shape}, low, high, true};
}

Input constants(const Shape& shape, double low, double high) {
  return {{shape}, low, high};
}

Input labels(const Shape& shape, int64_t count) {
  Input input{.type = {shape, DType::i32}, .listed = std::vector(element_count(shape), -1.0F)};
  const int64_t last_sample = element_count(shape) / shape[0] * (shape[0] - 1);
  for (int64_t i = 0; i < last_sample; ++i) {
    if (i % 5 != 3) input.listed[i] = static_cast<float>(hash64(count, i) % count);
  }
  return input;
}

Input pixels(const Shape& shape, DType type) {
  return {{shape, type}, 0, type == DType::f32 ? 1 : white_of(type) + 1};
}

Input slot_info() {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof case_slot>>(case_slot);
  return {.type = {{sizeof case_slot}, DType::u8}, .listed = {bytes.begin(), bytes.end()}};
}

Case& Table::op(const std::string& title, std::vector<Input> inputs, const OpPtr& op,
                std::string pytorch) {
  const auto recipe = [op](Builder& builder, const ValueIds& in) { return builder.apply(op, in); };
  return ops(title, std::move(inputs), recipe, std::move(pytorch));
}

Case& Table::ops(const std::string& title, std::vector<Input> inputs, Recipe recipe,
                 std::string pytorch) {
  std::string name =
      inputs.empty() ? title : fmt::format("{} on {}", title, format_shape(inputs[0].type.shape));
  rows.push_back({std::move(name), std::move(inputs), std::move(recipe), std::move(pytorch)});
  return rows.back();
}

Case& Table::layer(const std::string& type, const Input& x, const std::string& keys) {
  if (keys.empty()) return layers(type, x, fmt::format("{{type='{}'}}", type));
  return layers(fmt::format("{} ({})", type, keys), x,
                fmt::format("{{type='{}', {}}}", type, keys));
}

Case& Table::layers(const std::string& title, const Input& x, const std::string& list) {
  const std::string toml = fmt::format("layers = [{}]", list);
  return ops(
      title, {x}, [toml](Builder& b, const ValueIds& in) { return apply_layers(b, in[0], toml); },
      fmt::format("network(a, \"{}\")", toml));
}

Case& Table::images(const std::string& title, const Input& stored, const std::string& keys) {
  constexpr std::array means{0.1, 0.15, 0.05};
  constexpr std::array deviations{0.25, 0.2, 0.3};
  const int64_t channels = stored.type.columns();
  const std::string toml =
      fmt::format("data = {{mean=[{}], std=[{}], augment={{{}}}}}",
                  fmt::join(std::span(means).first(channels), ", "),
                  fmt::join(std::span(deviations).first(channels), ", "), keys);
  return ops(
      fmt::format("{} from {}", title, name_of(stored.type.dtype)), {stored},
      [toml](Builder& b, const ValueIds& in) { return apply_augment(b, in[0], toml); },
      fmt::format("images(a / {}, \"{}\")", white_of(stored.type.dtype), toml));
}

}  // namespace convoy::selftest
