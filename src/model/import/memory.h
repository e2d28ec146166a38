// The named values of a graph while it is imported. Tensors are immutable, so a write makes a new
// one for the memory that it changes, and each view of that memory is taken again when it is read.
#pragma once

#include "flat_graph.h"

namespace convoy::aten {

class Memory {
 public:
  /// `replay` computes a view's step again, and reads its arguments from here.
  explicit Memory(std::function<Tensors(const Step&)> replay) : replay_(std::move(replay)) {}

  /// A tensor with memory of its own. `make` is called when it is first read, and may throw.
  /// Without `has_gradient`, PyTorch passes no gradient through it.
  void define(const std::string& name, std::function<Tensor()> make, bool has_gradient = true);
  void define(const std::string& name, const Tensor& tensor, bool has_gradient = true);
  /// A result of a step that shares the memory of its first argument.
  void define_view(const std::string& name, const Tensor& tensor, const Step& step, size_t result);
  /// Another name for the same tensor.
  void define_twin(const std::string& name, const std::string& original);

  Tensor read(const std::string& name);
  /// Replaces a tensor's elements. Without `has_gradient` the backward pass does not see the write.
  void write(const std::string& name, const Tensor& elements, bool has_gradient);

  /// A symbolic number, as the plain argument that it stands for.
  void define_number(const std::string& name, pt2::Argument number);
  /// Returns null if the value is a tensor.
  const pt2::Argument* number(const std::string& name) const;

 private:
  struct Storage {
    std::function<Tensor()> make;
    bool has_gradient = true;
    int64_t version = 0;  ///< It counts the writes.
  };

  struct Slot {
    std::shared_ptr<Storage> storage;
    std::optional<Tensor> tensor;  ///< As it was at `version`.
    int64_t version = 0;
    Slot* base = nullptr;  ///< What it is a view of, by that result of `step`.
    const Step* step = nullptr;
    size_t result = 0;
    int64_t depth = 0;
  };

  Slot& slot_of(const std::string& name) const;
  Tensor current(Slot& slot);
  /// The view, if its base held `base`.
  Tensor view_of(const Slot& slot, const Tensor& base);
  /// The view's base, with these elements in the view's place.
  Tensor base_with(const Slot& slot, const Tensor& elements);
  Tensor scattered(const Slot& slot, const Tensor& base, const Tensor& elements);

  std::function<Tensors(const Step&)> replay_;
  std::vector<std::unique_ptr<Slot>> slots_;
  std::map<std::string, Slot*> names_;
  std::map<std::string, pt2::Argument> numbers_;
};

}  // namespace convoy::aten
