// The layout of a .pt2 file: torch.export's members, and those that save_module adds under convoy/.
#include "convoy/pt2/archive.h"

#include <fstream>
#include <set>

#include "batch_json.h"
#include "convoy/base/error_context.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/stream.h"
#include "graph_hash.h"
#include "payloads.h"
#include "schema.h"

namespace convoy::pt2 {
namespace {

constexpr int64_t saved_format = 1;

constexpr const char* training_member = "models/model.json";
constexpr const char* weights_member = "data/weights/model_weights_config.json";
constexpr const char* constants_member = "data/constants/model_constants_config.json";
constexpr const char* manifest_member = "convoy/manifest.json";
constexpr const char* evaluation_member = "convoy/evaluation.json";
constexpr const char* more_tensors_member = "convoy/tensors.json";
constexpr const char* batch_member = "convoy/batch.json";

constexpr const char* how_to_save =
    "in Python, save the module with convoy.save_module(model, (example,), \"model.pt2\")";

/// Says what a zip without torch.export's members is instead.
void require_export(const Members& members) {
  if (members.has(training_member) && members.has(weights_member)) return;
  const auto has_folder = [&](std::string_view folder) {
    return std::ranges::any_of(members.names(),
                               [&](const auto& name) { return name.starts_with(folder); });
  };
  const char* cause = "it is a zip, but not one of torch.export.save";
  if (members.has("constants.pkl")) {
    cause = "it is TorchScript, from torch.jit.save";
  } else if (members.has("data.pkl")) {
    cause = "it is a pickle from torch.save, which holds no graph";
  } else if (members.has(training_member) || members.has("serialized_exported_program.json")) {
    cause = "an older PyTorch exported it, with pickled weights, and convoy needs 2.10 or later";
  } else if (has_folder("data/aotinductor/")) {
    cause = "it is compiled code from AOTInductor";
  } else if (has_folder("models/")) {
    cause = "none of its programs has the name \"model\"";
  }
  throw InputError("{}; {}", cause, how_to_save);
}

class FileArchive final : public Archive {
 public:
  FileArchive(Path path, std::unique_ptr<Members> members, bool has_parameters)
      : path_(std::move(path)), members_(std::move(members)), has_parameters_(has_parameters) {
    require_export(*members_);
    require_known_formats();
    program_ = parse(training_member, parse_program);
    for (const char* config : {weights_member, constants_member, more_tensors_member}) {
      if (!members_->has(config)) continue;
      const std::string folder = Path(config).parent_path().string() + "/";
      add_payloads(parse(config, std::identity()), folder, payloads_);
    }
    link(program_);
    if (members_->has(manifest_member)) {
      link(evaluation_.emplace(parse(evaluation_member, parse_program)));
    }
  }

  const Path& path() const override { return path_; }
  const Program& program() const override { return program_; }
  const Program* evaluation() const override { return evaluation_ ? &*evaluation_ : nullptr; }
  bool has_parameters() const override { return has_parameters_; }

  void read(const StoredTensor& tensor, std::span<float> values) const override {
    while_reading(path_, [&] { read_payload(*members_, readable(tensor), values); });
  }
  void read(const StoredTensor& tensor, std::span<double> values) const override {
    while_reading(path_, [&] { read_payload(*members_, readable(tensor), values); });
  }

  std::shared_ptr<const StoredBatch> stored_batch() const override {
    if (!evaluation_ || !members_->has(batch_member)) return nullptr;
    const auto find = [&](const std::string& name) {
      require_present(*members_, name, payload_of(name));
      return StoredTensor{name, StoredTensor::Role::constant, payload_of(name).meta};
    };
    return while_reading(path_, [&] {
      return std::make_shared<const StoredBatch>(
          parse(batch_member, [&](const Tree& json) { return parse_batch(json, find); }));
    });
  }

  std::string graph_hash() const override {
    Hasher hasher;
    add_program(hasher, program_);
    if (evaluation_) add_program(hasher, *evaluation_);
    add_values(hasher, [](const StoredTensor& tensor) { return !tensor.is_persistent; });
    return hasher.hex();
  }

  std::string weights_hash() const override {
    Hasher hasher;
    add_values(hasher, [](const StoredTensor& tensor) { return tensor.is_persistent; });
    return hasher.hex();
  }

  std::string compact() const override {
    std::set<std::string> kept{training_member, weights_member,    constants_member,
                               manifest_member, evaluation_member, more_tensors_member};
    for (const auto& [name, tensor] : stored_tensors()) {
      if (tensor->role != StoredTensor::Role::parameter) kept.insert(payload_of(name).member);
    }
    const auto is_kept = [&](const std::string& name) { return kept.contains(name); };
    return while_reading(path_, [&] {
      // Checkpoints and exports go to other people. save_module has shortened its own graphs.
      const std::string graph = members_->whole(training_member, input_limit::pt2_json_bytes);
      return pack(*members_, filtered(members_->names(), is_kept),
                  {{training_member, with_short_tracebacks(graph)}});
    });
  }

 private:
  /// Each value of a Tree copies its source's name, so that is one short enough to need no memory.
  template <class Parser>
  std::decay_t<std::invoke_result_t<Parser, Tree>> parse(const std::string& member,
                                                         const Parser& parser) const {
    const std::string name = Path(member).filename().string().substr(0, 15);
    return parser(parse_json(members_->whole(member, input_limit::pt2_json_bytes), name,
                             input_limit::json_values));
  }

  void require_known_formats() const {
    const auto says = [&](const std::string& member, std::string_view usual) {
      return !members_->has(member) || trim(members_->whole(member, 100)) == usual;
    };
    if (!says("archive_version", "0")) {
      throw InputError(
          "its archive_version is newer than this convoy; export it with PyTorch 2.10 to 2.13, or "
          "use a newer convoy");
    }
    if (!says("byteorder", "little")) {
      throw InputError("its tensors are big-endian; export it on an x86 or Arm machine");
    }
    if (!members_->has(manifest_member)) return;
    const int64_t format = parse(manifest_member, std::identity()).at("format").integer();
    if (format > saved_format) throw NewerFormatError("it", "save_module", format, saved_format);
  }

  const Payload& payload_of(const std::string& name) const {
    const auto found = payloads_.find(name);
    if (found == payloads_.end()) throw InputError("it lacks the tensor '{}'", name);
    return found->second;
  }

  bool has_values(const StoredTensor& tensor) const {
    return has_parameters_ || tensor.role != StoredTensor::Role::parameter;
  }

  const Payload& readable(const StoredTensor& tensor) const {
    if (!has_values(tensor)) {
      throw InputError("it is a run's copy of the graph, without the values of '{}'", tensor.name);
    }
    require_present(*members_, tensor.name, payload_of(tensor.name));
    return payload_of(tensor.name);
  }

  /// Finds the payloads of a program's tensors, and so their ties.
  void link(Program& program) const {
    for (auto& [value, tensor] : program.stored) {
      const Payload& payload = payload_of(tensor.name);
      if (payload.meta.shape != tensor.meta.shape || payload.meta.dtype != tensor.meta.dtype) {
        throw InputError("its graph and its weights differ in the type of '{}'", tensor.name);
      }
      if (has_values(tensor)) require_present(*members_, tensor.name, payload);
      tensor.owner = payload.owner;
    }
  }

  /// Those of both programs, by their names.
  std::map<std::string, const StoredTensor*> stored_tensors() const {
    std::map<std::string, const StoredTensor*> tensors;
    for (const Program* program : {&program_, evaluation()}) {
      if (program == nullptr) continue;
      for (const auto& [value, tensor] : program->stored) tensors.emplace(tensor.name, &tensor);
    }
    return tensors;
  }

  /// It reads whole members in the zip's order, which takes one pass.
  void add_values(Hasher& hasher, bool (*is_wanted)(const StoredTensor&)) const {
    while_reading(path_, [&] {
      std::map<std::string, std::string> hashes;
      std::vector<const Payload*> wanted;
      for (const auto& [name, tensor] : stored_tensors()) {
        if (!is_wanted(*tensor)) continue;
        hasher.add(name);
        hashes[wanted.emplace_back(&readable(*tensor))->member];
      }
      for (const std::string& member : members_->names()) {
        if (!hashes.contains(member)) continue;
        Hasher one;
        members_->stream(member,
                         [&](std::string_view piece) { one.add(piece.data(), std::ssize(piece)); });
        hashes[member] = one.hex();
      }
      for (const Payload* payload : wanted) {
        hasher.add(fmt::format("{} {} {}", hashes[payload->member], payload->extent.begin,
                               fmt::join(payload->strides, " ")));
      }
    });
  }

  Path path_;
  std::unique_ptr<Members> members_;
  bool has_parameters_;
  Payloads payloads_;
  Program program_;
  std::optional<Program> evaluation_;
};

/// A zip ends with its directory's record, and a comment of under 64 KiB.
bool ends_as_zip(const Path& file) {
  std::ifstream stream(file, std::ios::binary | std::ios::ate);
  std::string end(std::clamp<int64_t>(stream.tellg(), 0, 1 << 17), '\0');
  stream.seekg(-std::ssize(end), std::ios::end).read(end.data(), std::ssize(end));
  return !stream || contains(end, "PK\5\6");  // The zip's reader says why a read fails.
}

void require_zip(const Path& file) {
  const std::string start = open_stream(file)->read_up_to(32);
  if (start.starts_with("PK\3\4")) {
    if (ends_as_zip(file)) return;
    throw InputError("it is truncated; wait until it is written, or copy it again");
  }
  if (start.starts_with("version https://git-lfs")) {
    throw InputError("it is only a pointer of Git LFS; run git lfs pull");
  }
  const char* cause = start.empty() ? "it is empty" : "it is not a .pt2 file";
  if (start.starts_with('\x80')) cause = "it is a pickle, which convoy does not open";
  throw InputError("{}; {}", cause, how_to_save);
}

}  // namespace

ArchivePtr open_archive(const Path& file) {
  while_reading(file, [&] { require_zip(file); });
  return open_members(open_zip(file), file);
}

ArchivePtr open_members(std::unique_ptr<Members> members, const Path& name) {
  return while_reading(
      name, [&] { return std::make_shared<FileArchive>(name, std::move(members), true); });
}

ArchivePtr open_compact(std::string_view bytes, const Path& name) {
  return while_reading(name,
                       [&] { return std::make_shared<FileArchive>(name, unpack(bytes), false); });
}

}  // namespace convoy::pt2
