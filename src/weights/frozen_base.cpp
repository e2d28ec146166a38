#include "convoy/weights/frozen_base.h"

#include <algorithm>
#include <bit>

#include "base_record.h"
#include "convoy/base/log.h"
#include "convoy/base/retry.h"
#include "convoy/kernels/half.h"
#include "convoy/weights/huggingface.h"
#include "convoy/weights/safetensors.h"
#include "convoy/weights/weight_file.h"
#include "digests.h"
#include "tensor_source.h"

namespace convoy {
namespace {

template <kernels::Half T>
bool is_exact_in(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) {
    T half{};
    kernels::store(&half, value);
    return std::bit_cast<uint32_t>(kernels::load<float>(&half)) == std::bit_cast<uint32_t>(value);
  });
}

DType narrowest_exact_type(std::span<const float> values) {
  if (is_exact_in<kernels::Bf16>(values)) return DType::bf16;
  return is_exact_in<kernels::Fp16>(values) ? DType::f16 : DType::f32;
}

/// The frozen matrices that a graph takes from a file, or without one from their initialisers.
class FrozenMatrices {
 public:
  FrozenMatrices(const WeightFile* file, VariableStore& variables)
      : file_(file), variables_(variables) {
    const std::vector<Variable>& all = variables.graph().variables;
    for (VariableId id = 0; id < std::ssize(all); ++id) {
      if (belongs_in_base(all[id])) ids_[all[id].name] = id;
    }
  }

  /// Whether the graph takes each as the file has it, with no adapters merged into it.
  bool are_unchanged() const {
    return std::ranges::none_of(keys_of(ids_), [&](const std::string& name) {
      return is_merged_on_import(*file_, variables_.graph(), name);
    });
  }

  /// Their entries in the file's own base, or nothing unless it has them all.
  std::optional<std::vector<NamedTensor>> in_base_of_file() const {
    auto named = filtered(base_record_of(file_->header(), file_->path()).tensors,
                          [&](const NamedTensor& tensor) { return ids_.contains(tensor.name); });
    if (named.size() < ids_.size() || !are_unchanged()) return std::nullopt;
    return named;
  }

  /// Reads them all. `entries`, unless it is null, gets what a copy of them would hold.
  std::vector<NamedTensor> hashed(std::map<std::string, SafetensorsEntry>* entries) const {
    return transformed(keys_of(ids_), [&](const std::string& name) {
      const std::span<const float> values = read(name);
      const Shape shape = stored_shape(variables_.graph().variables[ids_.at(name)]);
      if (entries != nullptr)
        (*entries)[name] = {safetensors_type(narrowest_exact_type(values)), shape};
      return NamedTensor{name, shape, Digests::of(shape, values)};
    });
  }

  /// Copies them into `folder`, each in the narrowest type that keeps all its bits.
  BaseRecord copy_into(const Path& folder) const {
    std::map<std::string, SafetensorsEntry> entries;
    BaseRecord base{.tensors = hashed(&entries)};
    base.path = folder / base.copy_name();
    const auto append_tensor = [&](const std::string& name, const Path& file) {
      append_in_pieces(file, read(name), entries.at(name).dtype, name);
    };
    retry_writing([&] {
      write_safetensors_by_appending(base.path, entries, Tree::table({{"format", "pt"}}),
                                     append_tensor);
    });
    log_info("copied the frozen weights to {}, which all checkpoints need", base.path);
    return base;
  }

 private:
  static void append_in_pieces(const Path& file, std::span<const float> values,
                               const std::string& dtype, const std::string& name) {
    constexpr size_t piece = 1 << 18;
    const DType type = dtype == "F32" ? DType::f32 : (dtype == "F16" ? DType::f16 : DType::bf16);
    for (size_t first = 0; first < values.size(); first += piece) {
      const std::span part = values.subspan(first, std::min(piece, values.size() - first));
      append_file(file, safetensors_bytes(part, type, name));
    }
  }

  std::span<const float> read(const std::string& name) const {
    const std::span<float> values = variables_.buffer_for(ids_.at(name));
    if (file_ != nullptr) {
      read_for_import(*file_, variables_.graph(), name, values);
    } else {
      variables_.graph().variables[ids_.at(name)].initialise(values);
    }
    return values;
  }

  const WeightFile* file_;
  VariableStore& variables_;
  std::map<std::string, VariableId> ids_;
};

BaseRecord choose_base(const WeightFile& file, const Path& folder, std::optional<bool> copies,
                       VariableStore& variables) {
  const FrozenMatrices frozen(&file, variables);
  if (const auto named = frozen.in_base_of_file()) {
    const Path place = find_base(file.header(), file.path());
    const bool stays =
        is_base_copy(place) ? place.parent_path() == folder : !copies.value_or(false);
    if (stays) return {.path = place, .tensors = *named};
  } else if (!starts_like_hdf5(file.path()) && !names_module_file(file.path()) &&
             frozen.are_unchanged() && !copies.value_or(!is_huggingface_folder(file.path()))) {
    log_info("checkpoints will take the frozen weights from {}; keep it unchanged", file.path());
    return {.path = file.path(), .tensors = frozen.hashed(nullptr)};
  }
  return frozen.copy_into(folder);
}

void remove_base_link(const Path& folder) {
  std::error_code absent;
  if (std::filesystem::is_symlink(folder / base_link_name, absent)) {
    std::filesystem::remove(folder / base_link_name, absent);
  }
}

}  // namespace

bool modules_need_base(const Graph& graph) {
  if (graph.module_tensors.empty()) return false;
  int64_t frozen = 0;
  for (const Variable& variable : graph.variables) {
    if (!belongs_in_base(variable)) continue;
    if (is_half(variable.dtype)) return true;
    frozen += element_count(variable.shape);
  }
  return 2 * frozen > graph.parameter_count();
}

std::string settle_base(const Path& source, const Path& folder, std::optional<bool> copies,
                        VariableStore& variables) {
  if (std::ranges::none_of(variables.graph().variables, belongs_in_base)) return "";
  const Path own = std::filesystem::weakly_canonical(std::filesystem::absolute(folder));
  BaseRecord base = source.empty() ? FrozenMatrices(nullptr, variables).copy_into(own)
                                   : choose_base(WeightFile(source), own, copies, variables);
  base.path = std::filesystem::canonical(base.path);
  base.relative_path = base.path.lexically_relative(own);
  // A link that an earlier run left here would come before the base that this one names.
  std::error_code absent;
  if (!is_base_copy(base.path) &&
      !std::filesystem::equivalent(own / base_link_name, base.path, absent)) {
    remove_base_link(own);
  }
  return to_json(to_tree(base));
}

bool holds_base_of(const Path& source, const CheckpointHeader& header) {
  if (header.base.empty() || !is_present(source)) return false;
  const WeightFile file(source);
  std::vector<float> values;
  return std::ranges::all_of(base_record_of(header, source).tensors,
                             [&](const NamedTensor& tensor) {
                               const auto found = file.shapes().find(tensor.name);
                               if (found == file.shapes().end() || found->second != tensor.shape)
                                 return false;
                               values.resize(element_count(tensor.shape));
                               file.read(tensor.name, values);
                               return Digests::of(tensor.shape, values) == tensor.hash;
                             });
}

void link_base(const Path& source, const CheckpointHeader& header, const Path& path) {
  const Path folder = folder_of_checkpoint(path);
  if (is_present(folder / base_record_of(header, path).copy_name()) || starts_like_hdf5(source))
    return;
  const Path target = std::filesystem::canonical(source).lexically_relative(folder);
  remove_base_link(folder);
  std::error_code error;
  std::filesystem::create_symlink(target, folder / base_link_name, error);
  if (error)
    throw WriteError("cannot make the link {}: {}", folder / base_link_name, error.message());
}

}  // namespace convoy
