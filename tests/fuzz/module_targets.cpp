// PyTorch's .pt2 files, and the importer of their graphs.
#include "convoy/base/error.h"
#include "convoy/io/stream.h"
#include "convoy/model/module_check.h"
#include "fuzz/target.h"
#include "support/module_contents.h"

namespace convoy::fuzz {
namespace {

void use_archive(const pt2::ArchivePtr& archive) {
  for (const auto& [value, tensor] : archive->program().stored) {
    const int64_t count = element_count(tensor.meta.shape);
    if (count > 1 << 20) continue;
    std::vector<float> values(count);
    archive->read(tensor, values);
  }
  archive->weights_hash();
  const std::string hash = archive->graph_hash();
  ensure(pt2::open_compact(archive->compact(), "")->graph_hash() == hash, "a copy has the graph");
  micro_batches_of(*archive);
  if (const auto batch = archive->stored_batch()) {
    build_batch_graph(archive, *batch);
  } else {
    require_importable(archive);
  }
}

void parse_pt2(std::string_view input) {
  use_archive(pt2::open_archive(scratch_file("model.pt2", input)));
}

/// A zip's checksums would turn away nearly all damage. So here the members follow each other with
/// next_file between them, each after a line with its name.
void parse_pt2_members(std::string_view input) {
  ModuleContents contents;
  while (!input.empty()) {
    const std::string_view member = input.substr(0, input.find(next_file));
    const std::string_view name = member.substr(0, member.find('\n'));
    contents[std::string(name)] = member.substr(std::min(name.size() + 1, member.size()));
    input.remove_prefix(std::min(member.size() + next_file.size(), input.size()));
  }
  use_archive(open_contents(contents));
}

void parse_compact_pt2(std::string_view input) {
  pt2::open_compact(input, "graph")->graph_hash();
}

std::string joined_members(const Path& file) {
  const auto with_name = [](const auto& member) { return member.first + '\n' + member.second; };
  return join(transformed(contents_of(file), with_name), next_file);
}

}  // namespace

std::vector<Target> module_targets() {
  const Path small = module_fixtures() / "special/custom_backward.pt2";
  std::vector<Path> files = checked_module_files();
  files.push_back(module_fixtures() / "special/stored_tensors.pt2");
  const std::string compact = pt2::open_archive(small)->compact();
  return {{"pt2", parse_pt2, {read_file(small)}, 200},
          {"pt2_members", parse_pt2_members, transformed(files, joined_members), 100},
          {"pt2_compact",
           parse_compact_pt2,
           {compact, *inflated(stream_of(compact))->read_whole(INT32_MAX)},
           200},
          row_target()};
}

}  // namespace convoy::fuzz
