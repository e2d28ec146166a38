// What the tasks that end in cross-entropy share.
#pragma once

#include "task.h"

namespace convoy {

/// The keys `class_weights` and `label_smoothing`.
struct ClassOptions {
  explicit ClassOptions(Section keys);

  bool is_weighted() const { return balanced || !weights.empty(); }

  std::vector<double> weights;  ///< Empty unless the job lists them.
  bool balanced = false;
  double label_smoothing = 0;
};

/// Reads the weights of so many classes from a variable, so that a resumed run need not count
/// again.
ValueId add_class_weights(Builder& builder, TaskBuilder& task, int64_t classes, bool multi_label);

/// Adds the loss, which it returns, and the accuracy. `count` names the metric that counts labels.
/// `further_loss`, if there is one, is a sum that joins the loss and gets the same divisor.
ValueId add_cross_entropy(Builder& builder, TaskBuilder& task, ValueId logits, ValueId labels,
                          const std::string& count, ValueId further_loss = no_value);

/// Refuses a network that scores fewer than `classes`, or than 2. `head` is what it should end in.
void require_scores(const Builder& builder, TaskBuilder& task, ValueId logits, int64_t classes,
                    const char* head = "a dense layer of units");

}  // namespace convoy
