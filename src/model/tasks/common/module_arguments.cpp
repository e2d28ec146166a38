#include "module_arguments.h"

#include <algorithm>
#include <utility>

#include "import/index_uses.h"
#include "import/module_network.h"

namespace convoy {
namespace {

/// What an argument gets from a dataset of images, features or signals.
enum class ArgumentRole { image, label, targets, mask, array };

struct ModuleArgument {
  std::string name;   ///< In forward(). For an item of a dict, it is the item's key.
  std::string array;  ///< That name, or the one that the job gives it.
  pt2::TensorMeta meta;
  std::optional<IndexRange> indices;
  ArgumentRole role = ArgumentRole::array;

  /// What the module takes for a position without a class.
  int64_t ignored_class() const {
    return indices.value_or(IndexRange()).ignored.value_or(usual_ignored_class);
  }
};

using ModuleArguments = std::vector<ModuleArgument>;

bool names_the_input(const std::string& name) {
  return is_among(name, {"image", "images", "img", "imgs", "x", "x0", "x_0", "x_start", "input",
                         "inputs", "pixel_values", "sample", "samples", "clean_images", "features",
                         "signal", "signals", "data", "batch"});
}

/// PyTorch's users call all three kinds of truth by the same names, so the example's type decides.
ArgumentRole role_by_name(const std::string& name, const pt2::TensorMeta& meta) {
  if (names_the_input(name)) return ArgumentRole::image;
  if (is_among(name, {"mask", "masks"})) return ArgumentRole::mask;
  const bool is_label = is_among(name, {"label", "labels", "class_labels"});
  if (!is_label && !is_among(name, {"target", "targets", "y"})) return ArgumentRole::array;
  const bool is_real = meta.scalar == pt2::Scalar::real;
  const bool has_one_value = meta.shape.empty() || element_count(meta.shape) == meta.shape[0];
  if (has_one_value && (is_label || !is_real)) return ArgumentRole::label;
  return !is_real && meta.shape.size() > 2 ? ArgumentRole::mask : ArgumentRole::targets;
}

/// A dataset gives only one of labels, targets and masks in convoy's own form. Beside either of the
/// last two, the labels are read as the array that they are.
void keep_one_truth(ModuleArguments& arguments) {
  const auto has = [&](ArgumentRole role) {
    return std::ranges::count(arguments, role, &ModuleArgument::role) > 0;
  };
  const bool has_mask = has(ArgumentRole::mask);
  const bool has_extra = has_mask || has(ArgumentRole::targets);
  for (ModuleArgument& argument : arguments) {
    const bool is_displaced = (argument.role == ArgumentRole::label && has_extra) ||
                              (argument.role == ArgumentRole::targets && has_mask);
    if (is_displaced) argument.role = ArgumentRole::array;
  }
}

ModuleArguments arguments_of(const NetworkSpec& network, Section keys) {
  const pt2::Program& program = network.module->archive->program();
  ModuleArguments arguments;
  for (const pt2::Port& port : program.inputs) {
    const std::string name = port.name.substr(port.name.rfind('.') + 1);
    arguments.push_back({name, name, program.graph.tensors.at(port.value),
                         index_range_of(program.graph, port.value)});
  }
  if (keys.has("inputs")) {
    Section inputs = keys.section("inputs");
    inputs.allow(transformed(arguments, &ModuleArgument::name));
    for (ModuleArgument& argument : arguments) {
      if (inputs.has(argument.name)) argument.array = inputs.text(argument.name);
    }
  }
  bool has_image = false;
  for (ModuleArgument& argument : arguments) {
    const bool is_mapped = argument.array != argument.name;
    const bool is_lone = arguments.size() == 1 && !is_mapped;
    argument.role = is_lone ? ArgumentRole::image : role_by_name(argument.array, argument.meta);
    if (argument.role != ArgumentRole::image) continue;
    // Only the job can ask for a second view. In forward(image, features), the second is an array.
    if (std::exchange(has_image, true) && !is_mapped) argument.role = ArgumentRole::array;
  }
  keep_one_truth(arguments);
  return arguments;
}

/// The name by which an argument is read from beside a dataset's images.
std::string array_beside_images(const ModuleArgument& argument) {
  const ArgumentRole role = role_by_name(argument.array, argument.meta);
  if (role == ArgumentRole::label) return "labels";
  return role == ArgumentRole::targets ? "targets" : argument.array;
}

class ArgumentFeeder {
 public:
  ArgumentFeeder(Builder& builder, TaskBuilder& task)
      : builder_(builder),
        task_(task),
        network_(task.job.networks[0]),
        arguments_(arguments_of(network_, task.keys())) {}

  aten::Tensors feed_all() {
    aten::Tensors tensors;
    for (size_t index = 0; index < arguments_.size(); ++index) {
      builder_.program().begin_layer("input");
      if (task_.data.image.empty()) {
        tensors.push_back(named_array(index, arguments_[index].array));
      } else {
        tensors.push_back(task_.data.pixels == DType::i32 ? of_text(index) : of_images(index));
      }
    }
    return tensors;
  }

 private:
  aten::Tensor of_images(size_t index) {
    const ModuleArgument& argument = arguments_[index];
    if (argument.role == ArgumentRole::image) return next_view(index);
    if (argument.role == ArgumentRole::array) {
      return named_array(index, array_beside_images(argument));
    }
    if (argument.role == ArgumentRole::targets) {
      const ValueId targets = add_field_targets(builder_, task_.job, task_.data);
      const size_t rank = builder_.type(targets).shape.size();
      const bool is_map = rank > 2 && rank == task_.data.image.size() + 1;
      return module_argument(builder_, network_, index, targets, is_map);
    }
    const bool is_mask = argument.role == ArgumentRole::mask;
    limit_classes(argument, is_mask ? UINT16_MAX - 1 : largest_exact_integer);
    if (!is_mask) return module_argument(builder_, network_, index, builder_.labels(), false);
    const aten::Tensor classes = tensor_of(add_masks(builder_, task_.job, task_.data));
    // A mask of reals or booleans has no way to say that a position has no class.
    const bool can_ignore = argument.meta.scalar == pt2::Scalar::integer;
    return as_argument(index, with_missing_as(classes, can_ignore ? argument.ignored_class() : 0));
  }

  /// Each argument that takes the image gets it with random draws of its own.
  aten::Tensor next_view(size_t index) {
    builder_.view = views_ > 0 ? fmt::format("view {}/", views_) : "";
    ++views_;
    const ValueId images = task_.images(builder_);
    builder_.view.clear();
    return module_argument(builder_, network_, index, images, true);
  }

  aten::Tensor named_array(size_t index, const std::string& name) {
    const Fields& arrays = task_.data.arrays;
    const auto found = std::ranges::find(arrays, field::of_array(name), &Field::name);
    if (found == arrays.end()) {
      refuse(index,
             "patches and synthetic data have only the image, and a label, targets or a mask");
    }
    const ModuleArgument& argument = arguments_[index];
    if (found->dtype == DType::f32 && argument.meta.scalar != pt2::Scalar::real) {
      refuse_module(network_,
                    fmt::format("forward() takes '{}' as {}, but the data holds {}; store it as "
                                "integers, or export the module with an example of float32",
                                argument.name, argument.meta.dtype, describe_field(*found)));
    }
    const ValueId value =
        found->dtype == DType::u8 ? bytes_as_floats(*found) : builder_.feed(*found);
    builder_.mark_unbounded(value);
    return module_argument(builder_, network_, index, value, false);
  }

  /// Only the op that loads images reads bytes, so they are fed as an image of one line.
  ValueId bytes_as_floats(const Field& array) {
    const ValueId line =
        builder_.feed({array.name, {1, element_count(array.shape), 1}, array.dtype});
    Shape shape = array.shape;
    shape.insert(shape.begin(), task_.graph.micro_batch);
    return builder_.apply(ops::reshape(shape),
                          {add_normalising(builder_, line, {0}, {1.0 / UINT8_MAX})});
  }

  aten::Tensor of_text(size_t index) {
    const std::string& name = arguments_[index].array;
    const int64_t length = task_.data.image[0] - 1;
    limit_classes(arguments_[index], largest_exact_integer);
    const aten::Tensor window = tensor_of(builder_.feed({field::tokens, {length + 1}, DType::i32}));
    const aten::Tensor tokens = aten::slice(window, 1, {0, length});
    const bool has_prompts = !task_.data.extra.shape.empty();
    if (name == "attention_mask") {
      return as_argument(index, aten::compare(ops::Relation::greater_equal, tokens, 0.0));
    }
    if (arguments_[index].role == ArgumentRole::image ||
        is_among(name, {"tokens", "input_ids", "idx", "ids"})) {
      if (has_prompts && !takes({"targets", "target", "y", "labels"})) {
        refuse(index, "only 'targets' tells the responses from the prompts and the padding");
      }
      return as_argument(index, has_prompts ? with_missing_as(tokens, 0) : tokens);
    }
    const bool is_unshifted = name == "labels" && takes({"input_ids"});
    if (!is_unshifted && !is_among(name, {"targets", "target", "y"})) {
      refuse(index,
             "a text has only 'tokens', the 'targets' that follow them, 'attention_mask', and "
             "beside 'input_ids' Hugging Face's 'labels'");
    }
    if (!has_prompts) {
      return as_argument(index, is_unshifted ? tokens : aten::slice(window, 1, {1, length + 1}));
    }
    aten::Tensor next = tensor_of(add_extra(builder_, task_.data, field::targets));
    if (is_unshifted) {
      const aten::Tensor first = aten::full({next.size(0), 1}, -1, pt2::Scalar::integer);
      next = aten::concat({first, aten::slice(next, 1, {0, length - 1})}, 1);
    }
    return as_argument(index, with_missing_as(next, arguments_[index].ignored_class()));
  }

  /// Has the datasets refuse labels or tokens that the data does not name, or the module not know.
  void limit_classes(const ModuleArgument& argument, int64_t most) {
    for (const int64_t limit :
         {task_.data.classes, task_.label_limit, argument.indices.value_or(IndexRange()).count}) {
      if (limit > 0) most = std::min(most, limit);
    }
    task_.label_limit = most;
  }

  bool takes(const std::vector<std::string>& names) const {
    return std::ranges::any_of(
        arguments_, [&](const ModuleArgument& each) { return is_among(each.array, names); });
  }

  aten::Tensor tensor_of(ValueId integers) {
    const Shape shape = builder_.type(integers).shape;
    return {builder_, integers, shape, plain_order(shape.size()), pt2::Scalar::integer};
  }

  static aten::Tensor with_missing_as(const aten::Tensor& classes, int64_t replacement) {
    return aten::where(aten::compare(ops::Relation::less, classes, 0.0),
                       aten::Tensor(static_cast<double>(replacement), pt2::Scalar::integer),
                       classes);
  }

  aten::Tensor as_argument(size_t index, const aten::Tensor& integers) {
    return module_argument(builder_, network_, index, integers.indices(builder_), false);
  }

  [[noreturn]] void refuse(size_t index, const char* cause) const {
    refuse_module(network_,
                  fmt::format("forward() takes '{}', but {}; change its arguments, or say what one "
                              "gets in [task], as in inputs = {{ {} = \"targets\" }}",
                              arguments_[index].array, cause, arguments_[index].name));
  }

  Builder& builder_;
  TaskBuilder& task_;
  const NetworkSpec& network_;
  ModuleArguments arguments_;
  int views_ = 0;
};

}  // namespace

void ask_for_arguments(const NetworkSpec& network, Section keys, TaskSpec& task) {
  using Kind = RowContent::Kind;
  const ModuleArguments arguments = arguments_of(network, keys);
  if (arguments.empty()) {
    refuse_module(network,
                  "forward() takes no tensor, so nothing sets the size of a batch; give it an "
                  "array, such as the points at which the loss is taken");
  }
  RowContent& content = task.content;
  for (const ModuleArgument& argument : arguments) {
    content.arrays.push_back(argument.array);
    if (argument.role == ArgumentRole::label) content.kind = Kind::label;
    if (argument.role == ArgumentRole::targets) content.kind = Kind::targets;
    if (argument.role == ArgumentRole::mask) content.kind = Kind::mask;
    if (argument.role == ArgumentRole::mask && argument.ignored_class() >= 0) {
      content.ignored = argument.ignored_class();
    }
    if (argument.indices) {
      content.indices[argument.array] = *argument.indices;
      content.indices[array_beside_images(argument)] = *argument.indices;
    }
    if (argument.role == ArgumentRole::array) {
      content.beside_images.push_back(array_beside_images(argument));
    }
  }
  if (keys.has("ignore_index")) content.ignored = keys.integer("ignore_index", {-1e9, 1e9});
  const Shape& first = arguments[0].meta.shape;
  task.length_of_text = keys.has("sequence_length") ? keys.integer("sequence_length", {1, 1e5})
                        : first.size() > 1          ? first[1]
                                                    : 1;
}

aten::Tensors feed_arguments(Builder& builder, TaskBuilder& task) {
  return ArgumentFeeder(builder, task).feed_all();
}

}  // namespace convoy
