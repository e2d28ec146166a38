// The layer types that a user's program adds.
#include <algorithm>
#include <charconv>

#include "../model/layers/layer.h"
#include "convoy/api/layer_definition.h"
#include "convoy/ops/functor.h"

namespace convoy {
namespace {

constexpr Bounds any_float{-std::numeric_limits<float>::max(), std::numeric_limits<float>::max()};

/// 0.1 for 0.1F, which is how a run's job.toml should show it.
double as_written(float value) {
  std::array<char, 32> text{};
  const char* end = std::to_chars(text.data(), text.data() + text.size(), value).ptr;
  double wide = 0;
  std::from_chars(text.data(), end, wide);
  return wide;
}

float read_option(Section& keys, const std::string& key, Bounds bounds, float fallback) {
  return static_cast<float>(keys.real(key, bounds, as_written(fallback)));
}

int read_option(Section& keys, const std::string& key, Bounds bounds, int fallback) {
  return static_cast<int>(keys.integer(key, bounds, fallback));
}

bool read_option(Section& keys, const std::string& key, Bounds /*bounds*/, bool fallback) {
  return keys.flag(key, fallback);
}

ValueId build_custom(Layer& layer, const LayerDefinition& definition) {
  if (const int wanted = definition.compiled->inputs; std::ssize(layer.inputs) != wanted) {
    layer.keys.fail_at("from", "reads {} layers, but 'from' names {}; name {}", wanted,
                       layer.inputs.size(), wanted);
  }
  std::vector<std::byte> functor = definition.functor;
  for (const LayerDefinition::Option& option : definition.options) {
    const auto set_member = [&](auto fallback) {
      const auto value =
          read_option(layer.keys, option.key, {option.lowest, option.highest}, fallback);
      std::memcpy(functor.data() + option.offset, &value, sizeof value);
    };
    std::visit(set_member, option.fallback);
  }
  const Shape channels{layer.input_shape().back()};
  for (const auto& [name, fallback] : definition.parameters) {
    const auto start = static_cast<float>(layer.keys.real(name, any_float, fallback));
    layer.inputs.push_back(
        layer.builder.parameter(fmt::format("{}.{}", layer.name, name), channels, constant(start)));
  }
  return layer.apply(ops::functor(definition.type, *definition.compiled, std::move(functor)));
}

template <class... Values>
[[noreturn]] void refuse(const LayerDefinition& definition,
                         fmt::format_string<const Values&...> problem, const Values&... values) {
  throw InputError("this program's layer type '{}': {}", definition.type,
                   fmt::format(problem, values...));
}

bool is_word(const std::string& text, const std::string& more_letters = "") {
  const std::string letters = "abcdefghijklmnopqrstuvwxyz0123456789_" + more_letters;
  return !text.empty() && text.find_first_not_of(letters) == std::string::npos;
}

std::vector<std::string> checked_keys(const LayerDefinition& definition) {
  std::vector<std::string> keys;
  for (const auto& option : definition.options) keys.push_back(option.key);
  for (const auto& parameter : definition.parameters) keys.push_back(parameter.name);
  std::vector<std::string> taken = keys_of_all_layers();
  taken.emplace_back("repeat");
  for (const std::string& key : keys) {
    if (!is_word(key)) refuse(definition, "write the key '{}' with a-z, 0-9 and _", key);
    if (std::ranges::count(keys, key) > 1 || is_among(key, taken)) {
      refuse(definition, "the key '{}' is taken; rename it", key);
    }
  }
  return keys;
}

void check_definition(const LayerDefinition& definition) {
  if (!is_word(definition.type, ".")) refuse(definition, "write its name with a-z, 0-9, _ and .");
  if (std::ranges::count(layer_types(), definition.type, &LayerType::name) > 0) {
    refuse(definition, "the name is taken; rename it. No built-in type has a dot in its name");
  }
  if (std::ssize(definition.parameters) != definition.compiled->parameters) {
    refuse(definition,
           "its functor takes {} parameters after its inputs, but it declares {}; call parameter() "
           "once for each",
           definition.compiled->parameters, definition.parameters.size());
  }
  for (const LayerDefinition::Option& option : definition.options) {
    const float* real = std::get_if<float>(&option.fallback);
    const int* whole = std::get_if<int>(&option.fallback);
    if (real == nullptr && whole == nullptr) continue;
    const double fallback = real != nullptr ? as_written(*real) : *whole;
    if (fallback >= option.lowest && fallback <= option.highest) continue;
    refuse(definition,
           "the default of '{}', {}, is outside its range; initialise its member with one inside",
           option.key, format_real(fallback));
  }
}

}  // namespace

void add_custom_layer(const LayerDefinition& definition) {
  check_definition(definition);
  layer_types().push_back({definition.type, checked_keys(definition),
                           [definition](Layer& layer) { return build_custom(layer, definition); },
                           definition.compiled->inputs > 1});
  ops::add_functor_kernels(definition.type, *definition.compiled);
}

}  // namespace convoy
