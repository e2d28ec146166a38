// Finding and opening the file of a network that is a PyTorch module.
#include <mutex>
#include <set>

#include "convoy/base/base64.h"
#include "convoy/base/error_context.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/io/stream.h"
#include "module_network.h"
#include "submodules.h"

namespace convoy {
namespace {

struct ModuleHashes {
  std::string graph;
  std::string weights;

  bool operator==(const ModuleHashes&) const = default;
  /// It tells a run's copies and graphs apart.
  std::string id() const { return graph.substr(0, 8) + weights.substr(0, 8); }
};

struct HashedArchive {
  pt2::ArchivePtr archive;
  ModuleHashes hashes;
};

ModuleHashes hashes_in(const Tree& network) {
  return {network.text_or("graph_hash", ""), network.text_or("weights_hash", "")};
}

HashedArchive with_hashes(pt2::ArchivePtr archive) {
  ModuleHashes hashes{archive->graph_hash(), archive->weights_hash()};
  return {std::move(archive), std::move(hashes)};
}

/// Hashing reads the whole file, and a command loads its job many times: once for each point of a
/// sweep, say. So a file is opened again only if it has been written to.
HashedArchive open_once(const Path& file) {
  using Stamp = std::pair<std::filesystem::file_time_type, uintmax_t>;
  static std::mutex mutex;
  static std::map<Path, std::pair<Stamp, HashedArchive>> opened;
  std::error_code unreadable;
  const Stamp stamp{std::filesystem::last_write_time(file, unreadable),
                    std::filesystem::file_size(file, unreadable)};
  const std::scoped_lock lock(mutex);
  if (!opened.contains(file) || opened[file].first != stamp) {
    HashedArchive found = with_hashes(pt2::open_archive(file));
    opened[file] = {stamp, std::move(found)};
  }
  return opened[file].second;
}

/// The copies in a run's folder whose names have that start and that end.
std::vector<Path> copies_in(const Path& folder, const std::string& start, const std::string& end) {
  return filtered(entries_of(folder / module_copies_folder), [&](const Path& copy) {
    const std::string name = copy.filename();
    return name.starts_with(start) && name.ends_with(end + ".pt2");
  });
}

pt2::ArchivePtr find_copy(const ModuleHashes& wanted, const KeptModules& kept) {
  for (const Path& folder : kept.folders) {
    for (const Path& copy : copies_in(folder, "", wanted.id())) {
      if (const HashedArchive found = open_once(copy); found.hashes == wanted) return found.archive;
      log_warning("{} is not the module that its name says, and is passed over", copy);
    }
  }
  return nullptr;
}

pt2::ArchivePtr find_graph(const ModuleHashes& wanted, const Path& file, const KeptModules& kept) {
  const std::string text = kept.graphs ? kept.graphs() : "";
  if (text.empty()) return nullptr;
  const std::string source = fmt::format("the stored graph of {}", file.filename());
  const Tree graphs = parse_json(text, source, input_limit::json_values);
  if (!graphs.has(wanted.id())) return nullptr;
  const std::string bytes =
      while_reading(source, [&] { return from_base64(graphs.at(wanted.id()).text()); });
  return pt2::open_compact(bytes, file);
}

pt2::ArchivePtr open_by_hashes(const ModuleHashes& wanted, const Path& file,
                               const KeptModules& kept) {
  if (pt2::ArchivePtr copy = find_copy(wanted, kept)) return copy;
  if (pt2::ArchivePtr graph = find_graph(wanted, file, kept)) return graph;
  const HashedArchive found = open_once(file);
  if (found.hashes == wanted) return found.archive;
  throw InputError(
      "{} holds {} than the job's hashes name, and no run's copy is at hand; restore the file, or "
      "remove graph_hash and weights_hash to take it as it is now",
      file, found.hashes.graph != wanted.graph ? "another graph" : "other weights");
}

/// The hashes of what a job without any means by `file`. `recorded` is its network in the run that
/// it resumes, or null.
ModuleHashes present_hashes(const Path& file, const Tree& recorded, const KeptModules& kept) {
  if (kept.pinned.contains(file)) return open_once(kept.pinned.at(file)).hashes;
  if (is_present(file)) return open_once(file).hashes;
  if (recorded.has("graph_hash") &&
      Path(recorded.at("file").text()).filename() == file.filename()) {
    return hashes_in(recorded);
  }
  // A sweep's points that have not begun share the module of those that have.
  for (const Path& folder :
       std::span(kept.folders).first(std::min<size_t>(kept.folders.size(), 2))) {
    const std::vector<Path> copies = copies_in(folder, file.stem().string() + '-', "");
    if (copies.size() != 1) continue;
    ModuleHashes hashes = open_once(copies[0]).hashes;
    if (copies[0].stem() == fmt::format("{}-{}", file.stem(), hashes.id())) return hashes;
  }
  return open_once(file).hashes;  // This throws the usual error for a missing file.
}

/// Compressing takes a moment, and the search for savings asks for the size many times.
std::string stored_graph_of(const ModuleSpec& module) {
  static std::mutex mutex;
  static std::map<std::string, std::string> known;
  const std::scoped_lock lock(mutex);
  const std::string id = hashes_in(module.keys).id();
  if (!known.contains(id)) known.emplace(id, to_base64(module.archive->compact()));
  return known.at(id);
}

void open_archive_of(ModuleSpec& module, Section& table, const Tree& recorded,
                     const KeptModules& kept) {
  const bool has_hashes = table.has("graph_hash") || table.has("weights_hash");
  ModuleHashes wanted;
  if (has_hashes) wanted = {table.text("graph_hash"), table.text("weights_hash")};
  try {
    if (!has_hashes) wanted = present_hashes(module.file, recorded, kept);
    module.archive = open_by_hashes(wanted, module.file, kept);
    module.micro_batches = aten::allowed_batches(*module.archive);
  } catch (const InputError& error) {
    table.fail_at("file", error.what());
  }
  table.text("graph_hash", wanted.graph);
  table.text("weights_hash", wanted.weights);
}

}  // namespace

void open_module(NetworkSpec& network, const Path& folder, const Tree& recorded,
                 const KeptModules& kept) {
  ModuleSpec& module = *network.module;
  Section table(module.keys, fmt::format("[networks.{}]", network.name));
  if (table.has("init_std")) {
    table.fail_at("init_std", "a module starts from the weights in its file; remove 'init_std'");
  }
  std::vector<std::string> keys = submodule_keys();
  keys.insert(keys.end(), {"file", "modules", "graph_hash", "weights_hash"});
  table.allow(keys);
  module.file = read_path(table, "file", folder);
  open_archive_of(module, table, recorded, kept);
  if (module.archive->program().inputs.empty()) {
    table.fail_at("file", "the module's forward() takes no tensor; give it the data as arguments");
  }
  const Submodules parts(network);
  parts.check(table);
  network.trains_batch_norm = parts.trains_batch_norm();
}

void refuse_module(const NetworkSpec& network, const std::string& problem) {
  throw JobError("{}: [networks.{}]: {}", network.module->keys.at("file").origin, network.name,
                 problem);
}

void warn_once_of_module(const std::string& warning) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::scoped_lock lock(mutex);
  if (given.insert(warning).second) log_warning(warning);
}

KeptModules stored_modules(std::string graphs) {
  return {.graphs = [text = std::move(graphs)] { return text; }};
}

std::string graphs_of(const JobSpec& job) {
  Tree graphs = Tree::table();
  for (const NetworkSpec& network : job.networks) {
    if (!network.module) continue;
    std::string text = stored_graph_of(*network.module);
    if (std::ssize(text) > input_limit::stored_graph_bytes / std::ssize(job.networks)) {
      refuse_module(
          network,
          fmt::format("checkpoints hold the module's buffers and constants, but "
                      "these take {} bytes, and the limit is {}; make the large "
                      "ones parameters with requires_grad=False",
                      text.size(), input_limit::stored_graph_bytes / std::ssize(job.networks)));
    }
    graphs.set(hashes_in(network.module->keys).id(), std::move(text));
  }
  return graphs.keys().empty() ? "" : to_json(graphs);
}

std::string copy_name_of(const ModuleSpec& module) {
  return fmt::format("{}-{}.pt2", module.file.stem(), hashes_in(module.keys).id());
}

void copy_module(const ModuleSpec& module, const Path& copy) {
  const Path& source = module.archive->path();
  PendingFile pending(copy);
  constexpr int64_t piece_bytes = 1 << 20;
  const std::unique_ptr<Stream> stream = open_stream(source);
  for (std::string piece; !(piece = stream->read_up_to(piece_bytes)).empty();) {
    append_file(pending.temporary(), piece);
  }
  bool is_same = false;
  try {
    is_same = with_hashes(pt2::open_archive(pending.temporary())).hashes == hashes_in(module.keys);
  } catch (const InputError&) {  // It is half written.
  }
  if (!is_same) throw InputError("{} was written to while it was read; try again", source);
  pending.publish();
}

void reopen_modules(JobSpec& job, const KeptModules& kept) {
  for (NetworkSpec& network : job.networks) {
    if (!network.module) continue;
    ModuleSpec& module = *network.module;
    module.archive = open_by_hashes(hashes_in(module.keys), module.file, kept);
  }
}

}  // namespace convoy
