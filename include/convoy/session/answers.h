// What a predictor's output means, and writing it down.
#pragma once

#include "convoy/base/subprocess.h"
#include "convoy/eval/prediction.h"
#include "convoy/job/job.h"
#include "convoy/session/arguments.h"

namespace convoy {

/// The same for all of a model's answers.
struct AnswerForm {
  enum class Kind {
    one_class,    ///< Its figures are each class's probability,
    any_classes,  ///< likewise,
    mask,         ///< each class's share of the positions,
    values,       ///< the values,
    map,          ///< their mean,
    picture       ///< or its scores against the input.
  };

  /// `class_names` may be fewer than the scores.
  AnswerForm(const TaskSpec& task, const Graph& graph, std::vector<std::string> class_names);

  bool has_classes() const { return kind <= Kind::mask; }
  bool has_positions() const { return shape.size() > 1; }
  std::vector<double> figures_of(const Prediction& prediction) const;
  /// For a mask: the best class at each position.
  std::vector<int32_t> classes_in(std::span<const float> logits) const;

  Kind kind;
  Shape shape;                       ///< Of one sample's values.
  std::vector<std::string> figures;  ///< Their names.
  bool has_white;                    ///< Whether pictures run from 0 to 1.
};

struct Answer {
  int64_t row = 0;
  std::span<const float> values;  ///< Empty for an input that was skipped.
  std::vector<double> figures;

  /// The places of the `count` largest figures, best first.
  std::vector<int32_t> best(int64_t count) const;
};

/// Rows of a dataset that records no names take no memory here.
struct InputNames {
  int64_t count = 0;
  std::vector<std::string> recorded;  ///< One for each input, or none.
  std::vector<Path> relative;  ///< Of input files, for a file of results each. None for a dataset.

  std::string shown(int64_t row) const {
    return recorded.empty() ? fmt::format("row {}", row) : recorded[row];
  }
};

/// It keeps no answers. A file appears only on finish().
class AnswerWriter {
 public:
  virtual ~AnswerWriter() = default;
  virtual void add(const Answer& answer) = 0;
  /// Returns whether it has printed the command's JSON `result` as part of its own output.
  virtual bool finish(const Tree& result) = 0;
};

/// As --output, --json, --top and --force ask. Throws InputError.
std::unique_ptr<AnswerWriter> make_answer_writer(const Arguments& arguments, const AnswerForm& form,
                                                 const InputNames& names);

}  // namespace convoy
