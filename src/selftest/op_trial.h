// A trial of a small program of ops, forward and backward.
#pragma once

#include <map>

#include "convoy/kernels/step_inputs.h"
#include "convoy/ops/ops.h"
#include "trial.h"

namespace convoy::selftest {

/// What ops that draw are given.
constexpr kernels::SlotInfo trial_slot{.step = 11, .first_sample = 48};
constexpr uint64_t trial_key = 0x1234'5678'9abc'def0;

/// A float input of the program, with the numbers that it holds.
struct Operand {
  ValueId id = no_value;
  Numbers numbers;

  double operator[](int64_t i) const { return numbers[i]; }
  int64_t size() const { return std::ssize(numbers); }
};

class OpTrial {
 public:
  explicit OpTrial(Trial& trial) : trial_(trial) {}

  Program& program() { return program_; }
  Numbers draw(int64_t count, double low, double high) { return trial_.draw(count, low, high); }

  /// An input of random numbers. It gets a gradient.
  Operand operand(const Shape& shape, double low = -1, double high = 1);

  /// An input that gets none.
  template <class T>
  ValueId constant(const TensorType& type, const std::vector<T>& elements) {
    const ValueId id = program_.feed(Feed::images, type);
    inputs_[id] = reinterpret_cast<std::byte*>(trial_.place(elements));
    return id;
  }
  ValueId slot_info();

  /// Carries a random gradient of `y` back to `sources`, or else to all operands, and returns it.
  Operand differentiate(ValueId y, ValueIds sources = {});

  void expect(std::string what, ValueId value, Numbers expected);
  void expect_gradient(std::string what, const Operand& operand, Numbers expected);

  /// Hands the program's commands and the expectations to the trial.
  void lower();

 private:
  struct Expected {
    std::string what;
    ValueId value;
    Numbers numbers;
  };

  void mix_precision();

  Trial& trial_;
  Program program_;
  ValueIds operands_;
  std::map<ValueId, std::byte*> inputs_;
  std::map<ValueId, ValueId> gradients_;
  std::vector<Expected> expected_;
};

}  // namespace convoy::selftest
