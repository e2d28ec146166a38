// The host's access to variables and optimizer state. Arrays are in PyTorch's shape and order.
#pragma once

#include <functional>

#include "convoy/exec/rank.h"

namespace convoy {

class VariableStore {
 public:
  using Visitor = std::function<void(const Variable&, size_t state, std::span<const float>)>;

  explicit VariableStore(const Rank& rank);
  ~VariableStore();

  /// The memory that a store for this graph holds.
  static int64_t host_bytes(const Graph& graph);

  const Graph& graph() const { return rank_.graph; }

  /// Gives every variable its starting value, or those that `is_wanted`.
  void initialise(const std::function<bool(const Variable&)>& is_wanted = {});

  /// Returns a variable's values, which are valid until the next call on this object.
  std::span<const float> read(VariableId id);

  /// Returns a buffer of the variable's size, to fill and pass to write() or write_state().
  std::span<float> buffer_for(VariableId id);

  /// Every rank must write the same values. The copy in 16 bits, if there is one, follows. A
  /// variable that is stored in 16 bits keeps only the rounded values.
  void write(VariableId id, std::span<const float> values);
  void write_state(VariableId id, size_t state, std::span<const float> values);

  /// Zeroes all variables and all optimizer state, as they were when the arena was reserved.
  void clear();

  /// Each rank holds only a share of the optimizer state. So the other ranks call serve_state(),
  /// while the first calls visit_state() as often as it likes, and then release_servers().
  void visit_state(const Visitor& visit);
  void serve_state();
  void release_servers();

 private:
  struct StateCollector;

  bool collect_as_first_rank_asks(int64_t state);
  const Rank& home_of(VariableId id) const;
  std::span<const float> download(VariableId id, int64_t array);
  std::span<const float> in_native_order(VariableId id, std::span<const float> values);

  const Rank& rank_;
  std::vector<float> stored_;               // as large as the largest variable
  std::vector<float> native_;               // as large as the largest filter
  std::vector<StateCollector> collectors_;  // one per memory
  std::vector<const Sequence*> roundings_;  // per variable; null without a copy in 16 bits
};

}  // namespace convoy
