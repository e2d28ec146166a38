#include "memory.h"

#include <numeric>

#include "convoy/base/input_limits.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

bool detaches(const Step& step) {
  return step.node.op == detach_op || plain_op(step.node) == "detach" || step.is_without_gradient;
}

/// Has the values of `now`, and passes its gradient to `before`.
Tensor with_gradient_to(const Tensor& now, const Tensor& before) {
  if (before.is_constant() || before.scalar() != Scalar::real) return detach(now);
  // The difference is NaN where an element is infinite.
  const Tensor zeros = before - detach(before);
  return detach(now) + where(compare(ops::Relation::equal, zeros, 0.0), zeros, 0.0);
}

}  // namespace

void Memory::define(const std::string& name, std::function<Tensor()> make, bool has_gradient) {
  slots_.push_back(std::make_unique<Slot>(
      Slot{std::make_shared<Storage>(Storage{std::move(make), has_gradient})}));
  names_[name] = slots_.back().get();
}

void Memory::define(const std::string& name, const Tensor& tensor, bool has_gradient) {
  define(
      name, [tensor] { return tensor; }, has_gradient);
}

void Memory::define_view(const std::string& name, const Tensor& tensor, const Step& step,
                         size_t result) {
  Slot& base = slot_of(first_value(step.node));
  if (base.depth >= input_limit::views_of_views) {
    throw InputError("it is over the limit of {} views of views", input_limit::views_of_views);
  }
  slots_.push_back(std::make_unique<Slot>(
      Slot{base.storage, tensor, base.storage->version, &base, &step, result, base.depth + 1}));
  names_[name] = slots_.back().get();
}

void Memory::define_twin(const std::string& name, const std::string& original) {
  names_[name] = &slot_of(original);
}

void Memory::define_number(const std::string& name, pt2::Argument number) {
  numbers_[name] = std::move(number);
}

const pt2::Argument* Memory::number(const std::string& name) const {
  const auto found = numbers_.find(name);
  return found == numbers_.end() ? nullptr : &found->second;
}

Memory::Slot& Memory::slot_of(const std::string& name) const {
  const auto found = names_.find(name);
  if (found == names_.end()) throw InputError("it needs '{}' to be a tensor", name);
  return *found->second;
}

Tensor Memory::read(const std::string& name) {
  return current(slot_of(name));
}

Tensor Memory::current(Slot& slot) {
  if (slot.tensor && slot.version == slot.storage->version) return *slot.tensor;
  Tensor tensor = slot.base == nullptr ? slot.storage->make() : view_of(slot, current(*slot.base));
  slot.tensor = tensor;
  slot.version = slot.storage->version;
  return tensor;
}

Tensor Memory::view_of(const Slot& slot, const Tensor& base) {
  Slot stand_in{std::make_shared<Storage>(), base};
  Slot*& named = names_.at(first_value(slot.step->node));
  Slot* const own = std::exchange(named, &stand_in);
  try {
    Tensor view = replay_(*slot.step).at(slot.result);
    named = own;
    return view;
  } catch (...) {
    named = own;
    throw;
  }
}

Tensor Memory::base_with(const Slot& slot, const Tensor& elements) {
  const Tensor base = current(*slot.base);
  Tensor::Parts probe = full(base.shape(), 0, base.scalar()).parts();
  probe.steps.emplace();
  const std::optional<std::vector<ViewStep>> steps = view_of(slot, tensor_of(probe)).parts().steps;
  if (!steps) return scattered(slot, base, elements);
  Tensors wholes{base};
  for (const ViewStep& step : *steps) wholes.push_back(step.take(wholes.back()));
  Tensor part = elements;
  for (size_t i = steps->size(); i-- > 0;) part = (*steps)[i].put(wholes[i], part);
  return part;
}

/// For any other view, such as a diagonal: the view of the elements' numbers says where each goes.
Tensor Memory::scattered(const Slot& slot, const Tensor& base, const Tensor& elements) {
  Numbers sources = new_numbers(base.shape());
  std::iota(sources.begin(), sources.end(), 0.0);
  const Tensor places = view_of(slot, {base.shape(), sources, Scalar::integer});
  auto next = static_cast<double>(base.elements());
  for (const double place : places.values()) {
    const bool is_free = place >= 0 && place < static_cast<double>(sources.size()) &&
                         sources[static_cast<size_t>(place)] == place;
    if (!is_free) throw InputError("it writes to a view that repeats elements; clone it first");
    sources[static_cast<size_t>(place)] = next++;
  }
  return index_select(concat({reshape(base, {-1}), reshape(elements, {-1})}, 0), 0,
                      {base.shape(), std::move(sources), Scalar::integer});
}

void Memory::write(const std::string& name, const Tensor& elements, bool has_gradient) {
  Slot& target = slot_of(name);
  const Tensor before = current(target);
  const Tensor plain = tensor_of(derived_from(elements));
  const Tensor fitted = expand(to(plain, before.scalar()), before.shape());
  const auto unseen = [&](const Tensor& now, Slot& slot) {
    return target.storage->has_gradient ? with_gradient_to(now, current(slot)) : detach(now);
  };
  std::vector<std::pair<Slot*, Tensor>> changed{
      {&target, has_gradient ? fitted : unseen(fitted, target)}};
  for (Slot* slot = &target; slot->base != nullptr; slot = slot->base) {
    const Tensor base = base_with(*slot, changed.back().second);
    changed.emplace_back(slot->base, detaches(*slot->step) ? unseen(base, *slot->base) : base);
  }
  target.storage->has_gradient |= has_gradient;
  ++target.storage->version;
  for (const auto& [slot, tensor] : changed) {
    slot->tensor = tensor;
    slot->version = target.storage->version;
  }
}

}  // namespace convoy::aten
