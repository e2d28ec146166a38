#include "convoy/weights/huggingface.h"

#include <set>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/lists.h"
#include "convoy/weights/safetensors.h"
#include "huggingface_names.h"
#include "tensor_source.h"

namespace convoy {
namespace {

constexpr const char* shard_index_file = "model.safetensors.index.json";

std::set<std::string> shard_names(const Path& folder) {
  if (is_present(folder / whole_weights_file)) return {whole_weights_file};
  if (!is_present(folder / shard_index_file)) {
    throw InputError(
        "{} has neither {} nor {}; download it, or have transformers load the model and write it "
        "with save_pretrained()",
        folder, whole_weights_file, shard_index_file);
  }
  const Tree index = read_huggingface_json(folder, shard_index_file);
  std::set<std::string> names;
  for (const Tree& shard : index.get("weight_map").items()) {
    if (!shard.is(Tree::Kind::text) || Path(shard.text()).filename() != shard.text()) {
      throw InputError("{}: {} is not the name of a file in its folder; download it again",
                       folder / shard_index_file, shard.describe());
    }
    names.insert(shard.text());
  }
  return names;
}

/// The shape that a tensor of theirs has in convoy. Empty if it cannot be what `link` says.
Shape own_shape(const TensorLink& link, Shape shape) {
  if (shape.empty() || shape.back() % link.parts != 0) return {};
  shape.back() /= link.parts;
  if (link.form == TensorLink::Form::transposed) {
    if (shape.size() > 2) return {};
    std::ranges::reverse(shape);
  }
  while (link.form == TensorLink::Form::batched && shape.size() > 1 && shape[0] == 1) {
    shape.erase(shape.begin());
  }
  return shape;
}

Shape their_shape(const TensorLink& link, Shape shape) {
  if (link.form == TensorLink::Form::transposed) std::ranges::reverse(shape);
  if (link.form == TensorLink::Form::batched) shape.insert(shape.begin(), 3 - shape.size(), 1);
  shape.back() *= link.parts;
  return shape;
}

/// Calls visit(place in convoy's tensor, place in theirs) for each element of convoy's.
template <class Visit>
void for_each_place(const TensorLink& link, const Shape& own, const Visit& visit) {
  if (link.form != TensorLink::Form::transposed) {
    for (int64_t i = 0, count = element_count(own); i < count; ++i) visit(i, i);
    return;
  }
  // Strips of 16 keep both tensors' cache lines in use.
  constexpr int64_t strip = 16;
  const int64_t outputs = own[0];
  const int64_t inputs = own.size() == 2 ? own[1] : 1;
  for (int64_t first = 0; first < outputs; first += strip) {
    for (int64_t in = 0; in < inputs; ++in) {
      for (int64_t out = first; out < std::min(first + strip, outputs); ++out) {
        visit(out * inputs + in, (in * link.parts + link.part) * outputs + out);
      }
    }
  }
}

/// Stretches of a stored tensor's bytes, spread over all of it. They tell a copy from a matrix that
/// was trained apart, and spare each rank the reading of a model's largest tensor.
std::string sample_of_tensor(const Path& shard, const std::string& name) {
  constexpr int64_t stretches = 64;
  constexpr int64_t stretch_bytes = 1024;
  const SafetensorsReader reader(shard);
  std::string sample(stretches * stretch_bytes, '\0');
  for (int64_t i = 0; i < stretches; ++i) {
    const Range share = share_of(reader.entries().at(name).bytes, stretches, i);
    reader.file().read({share.begin, std::min(share.end, share.begin + stretch_bytes)},
                       &sample[i * stretch_bytes]);
  }
  return sample;
}

class HuggingFaceTensors : public TensorSource {
 public:
  explicit HuggingFaceTensors(const Path& folder) {
    const Tree config = read_huggingface_json(folder);
    const Tree& type = config.get("model_type");
    if (type.is(Tree::Kind::text) && has_tensor_links(type.text())) model_type_ = type.text();
    for (const std::string& name : shard_names(folder)) {
      const Path path = folder / name;
      shards_.push_back(safetensors_tensors(std::make_unique<SafetensorsReader>(path), path));
      for (const auto& [tensor, shape] : shards_.back()->shapes()) add(tensor, shape, path);
    }
    const Tree& ties = config.get("tie_word_embeddings");
    const bool is_tied = ties.is(Tree::Kind::boolean) ? ties.boolean() : model_type_ == "gpt2";
    if (is_tied && !model_type_.empty() && model_type_ != "vit") tie_head();
  }

  const TensorShapes& shapes() const override { return shapes_; }

  bool holds_weights(const std::string& name) const override {
    const Place& place = places_.at(name);
    return place.shard->holds_weights(place.link.theirs);
  }

  void read(const std::string& name, std::span<float> values) const override {
    const auto& [shard, file, link] = places_.at(name);
    if (link.form != TensorLink::Form::transposed) return shard->read(link.theirs, values);
    std::vector<float> stored(values.size() * link.parts);
    shard->read(link.theirs, stored);
    for_each_place(link, shapes_.at(name),
                   [&](int64_t own, int64_t theirs) { values[own] = stored[theirs]; });
  }

  std::optional<MappedTensor> map(const std::string& name) const override {
    const auto& [shard, file, link] = places_.at(name);
    return link.form == TensorLink::Form::same ? shard->map(link.theirs) : std::nullopt;
  }

 private:
  struct Place {
    const TensorSource* shard;
    Path file;
    TensorLink link;
  };

  /// Tools save a tied matrix under either of its names, or under both. Like from_pretrained(),
  /// this keeps a head that differs from the embedding, whatever config.json says.
  void tie_head() {
    const std::string head = "head.weight";
    const std::string table = "embedding.weight";
    if (!shapes_.contains(head)) return;
    if (places_.emplace(table, places_.at(head)).second) shapes_[table] = shapes_.at(head);
    const auto sample = [&](const std::string& name) {
      return sample_of_tensor(places_.at(name).file, places_.at(name).link.theirs);
    };
    if (sample(head) == sample(table)) shapes_.erase(head);
  }

  /// A tensor that no layer has keeps its name, so that the import can list it.
  void add(const std::string& tensor, const Shape& shape, const Path& shard) {
    std::vector<TensorLink> links;
    if (!model_type_.empty()) {
      if (is_unused_tensor(tensor)) return;
      links = links_from(model_type_, tensor);
    }
    if (links.empty() || own_shape(links[0], shape).empty()) links = {{tensor, tensor}};
    for (const TensorLink& link : links) {
      if (!places_.emplace(link.own, Place{shards_.back().get(), shard, link}).second) {
        throw InputError("{}: the tensor '{}' is stored twice; download the model again", shard,
                         tensor);
      }
      shapes_[link.own] = own_shape(link, shape);
    }
  }

  std::string model_type_;  // empty for an architecture that convoy does not know
  std::vector<TensorSourcePtr> shards_;
  std::map<std::string, Place> places_;
  TensorShapes shapes_;
};

}  // namespace

bool is_huggingface_folder(const Path& path) {
  return std::filesystem::is_directory(path) && is_present(path / huggingface_config_file);
}

void refuse_peft_adapters(const Path& path) {
  if (is_huggingface_folder(path) || !is_present(path / "adapter_config.json")) return;
  throw InputError(
      "{} holds only PEFT's adapters; merge them into their model with merge_and_unload(), and "
      "write that with save_pretrained()",
      path);
}

Tree read_huggingface_json(const Path& folder, const std::string& file) {
  const Path path = folder / file;
  Tree table = parse_json(read_file(path, input_limit::safetensors_header_bytes), path,
                          input_limit::json_values);
  if (table.is(Tree::Kind::table)) return table;
  throw InputError("{} holds {}, not a table; download it again", path, table.describe());
}

TensorSourcePtr huggingface_tensors(const Path& folder) {
  return std::make_unique<HuggingFaceTensors>(folder);
}

int64_t write_huggingface_weights(const Path& folder, const std::string& model_type,
                                  const TransformerTensors& tensors, DType type) {
  std::map<std::string, std::vector<TensorLink>> parts;
  std::map<std::string, SafetensorsEntry> entries;
  for (const auto& [name, shape] : tensors.shapes) {
    const TensorLink link = link_to(model_type, name);
    parts[link.theirs].push_back(link);
    entries[link.theirs] = {safetensors_type(type), their_shape(link, shape)};
  }
  const auto bytes_of = [&](const std::string& name) {
    std::vector<float> stored(element_count(entries.at(name).shape));
    for (const TensorLink& link : parts.at(name)) {
      std::vector<float> values(stored.size() / link.parts);
      tensors.read(link.own, values);
      for_each_place(link, tensors.shapes.at(link.own),
                     [&](int64_t own, int64_t theirs) { stored[theirs] = values[own]; });
    }
    return safetensors_bytes(stored, type, name);
  };
  write_safetensors(folder / whole_weights_file, entries, Tree::table({{"format", "pt"}}),
                    bytes_of);
  return std::ssize(entries);
}

}  // namespace convoy
