// What a row reads of its node and of the pass.
#include "importer.h"
#include "symbols.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

using pt2::Argument;

const Argument& given_argument(const pt2::Node& node, std::string_view name) {
  const Argument* argument = find_argument(node, name);
  if (argument == nullptr) throw InputError("it lacks the argument '{}'", name);
  return *argument;
}

/// A list's items, and anything else as a list of one.
std::vector<Argument> items_of(const Argument& argument) {
  return argument.kind == Argument::Kind::list ? argument.items : std::vector{argument};
}

Tensor tensor_from(Memory& memory, const Argument& argument) {
  if (argument.kind != Argument::Kind::value) return tensor_in(argument);
  const Argument* number = memory.number(argument.text);
  return number != nullptr ? tensor_in(*number) : memory.read(argument.text);
}

/// The argument as a plain number. A constant of one element counts as one.
Argument number_from(Memory& memory, const Argument& argument, std::string_view name) {
  if (argument.kind != Argument::Kind::value) return argument;
  if (const Argument* number = memory.number(argument.text)) return *number;
  const Tensor x = memory.read(argument.text);
  if (x.is_constant() && x.elements() == 1) {
    return {.kind = Argument::Kind::real, .real = x.values()[0]};
  }
  throw InputError("its '{}' must be a number that depends on no input, weight or buffer", name);
}

int64_t integer_from(Memory& memory, const Argument& argument, std::string_view name) {
  const Argument number = number_from(memory, argument, name);
  if (number.kind == Argument::Kind::integer) return number.integer;
  const double real = number_in(number);
  if (std::abs(real) <= 0x1p53 && real == std::floor(real)) return static_cast<int64_t>(real);
  throw InputError("its '{}' is {}, but must be an integer", name, real);
}

}  // namespace

Builder& Call::builder() const {
  return importer_.builder_;
}

bool Call::has(std::string_view name) const {
  return find_argument(node_, name) != nullptr;
}

Tensor Call::tensor(std::string_view name) const {
  return tensor_from(importer_.memory_, given_argument(node_, name));
}

Tensors Call::tensors(std::string_view name) const {
  return transformed(items_of(given_argument(node_, name)),
                     [&](const Argument& item) { return tensor_from(importer_.memory_, item); });
}

std::vector<std::optional<Tensor>> Call::optional_tensors(std::string_view name) const {
  return transformed(items_of(given_argument(node_, name)),
                     [&](const Argument& item) -> std::optional<Tensor> {
                       if (item.kind == Argument::Kind::none) return std::nullopt;
                       return tensor_from(importer_.memory_, item);
                     });
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (!has(name) && fallback) return *fallback;
  return integer_from(importer_.memory_, given_argument(node_, name), name);
}

double Call::real(std::string_view name, std::optional<double> fallback) const {
  if (!has(name) && fallback) return *fallback;
  return number_in(number_from(importer_.memory_, given_argument(node_, name), name));
}

bool Call::flag(std::string_view name, std::optional<bool> fallback) const {
  return !has(name) && fallback ? *fallback : real(name) != 0;
}

std::string Call::text(std::string_view name, std::optional<std::string> fallback) const {
  if (!has(name) && fallback) return *std::move(fallback);
  const Argument& argument = given_argument(node_, name);
  if (is_among(argument.kind, {Argument::Kind::text, Argument::Kind::dtype})) return argument.text;
  throw InputError("its '{}' must be a text", name);
}

Shape Call::integers(std::string_view name, std::optional<Shape> fallback) const {
  if (!has(name) && fallback) return *std::move(fallback);
  return transformed(items_of(given_argument(node_, name)), [&](const Argument& item) {
    return integer_from(importer_.memory_, item, name);
  });
}

std::vector<double> Call::reals(std::string_view name) const {
  return transformed(items_of(given_argument(node_, name)), [&](const Argument& item) {
    return number_in(number_from(importer_.memory_, item, name));
  });
}

bool Call::is_contiguous(std::string_view name) const {
  const pt2::TensorMeta* meta = importer_.graph_.meta(given_argument(node_, name).text);
  if (meta == nullptr || meta->strides.size() != meta->shape.size()) return false;
  const Shape dense = repeating_strides(meta->shape);
  return std::ranges::all_of(plain_order(dense.size()), [&](int64_t axis) {
    return meta->shape[axis] == 1 || meta->strides[axis] == dense[axis];
  });
}

Scalar Call::result_scalar(size_t result) const {
  const std::vector<std::string> names = values_made_by(node_);
  const pt2::TensorMeta* meta =
      result < names.size() ? importer_.graph_.meta(names[result]) : nullptr;
  if (meta == nullptr) throw InputError("the export lacks the type of its result");
  return meta->scalar;
}

bool Call::trains(bool as_exported) const {
  return as_exported && !importer_.is_derived_;
}

bool Call::is_frozen() const {
  return importer_.state_.treatment(node_.module).layer.is_frozen;
}

std::optional<LoraSpec> Call::lora() const {
  return importer_.state_.treatment(node_.module).lora;
}

VariableId Call::statistic(const Tensor& buffer, double keep, double take) const {
  return importer_.state_.statistic(buffer.name(), keep, take);
}

int64_t Call::batch_size() const {
  return importer_.batch_size_.value_or(1);
}

uint64_t Call::random_key(const std::string& purpose) const {
  const NetworkUse& use = builder().use;
  return builder().random_key(fmt::format("{}{}/{}{}/{}", use.prefix, node_.module,
                                          join(values_made_by(node_)), purpose, use.pass));
}

std::optional<Tensor> Call::derived(const Tensors& constants,
                                    const std::function<std::optional<Tensor>()>& make) const {
  const auto is_same = [](const Tensor& a, const Tensor& b) {
    return a.parts().numbers == b.parts().numbers && a.parts().held == b.parts().held &&
           a.shape() == b.shape() && a.scalar() == b.scalar();
  };
  for (const Importer::Derivation& earlier : importer_.derivations_) {
    if (earlier.op == node_.op && std::ranges::equal(earlier.constants, constants, is_same)) {
      return earlier.result;
    }
  }
  importer_.derivations_.push_back({node_.op, constants, make()});
  return importer_.derivations_.back().result;
}

bool Call::is_check() const {
  return importer_.setting_.stored_draws.has_value();
}

Tensor Call::stored_draw(const Shape& shape, Scalar scalar) const {
  const std::optional<Tensors>& draws = importer_.setting_.stored_draws;
  const size_t next = importer_.draws_++;
  if (!draws || next >= draws->size() || (*draws)[next].elements() != element_count(shape)) {
    throw InputError("the stored batch has no draw of {} for it; save the module again",
                     format_shape(shape));
  }
  return to(reshape(tensor_of(derived_from((*draws)[next])), shape), scalar);
}

}  // namespace convoy::aten
