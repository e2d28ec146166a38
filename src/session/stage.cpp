#include "convoy/session/stage.h"

#include <algorithm>

#include "convoy/base/clock.h"
#include "convoy/base/hash.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/session/setup.h"

namespace convoy {

std::unique_ptr<StagedFiles> stage_data(Workload& workload, Communicator& ranks,
                                        const std::string& run) {
  const DataSpec& data = workload.job().data;
  const std::vector<Path> files = workload.data_files();
  if (data.stage.is(Tree::Kind::null) || files.empty()) return nullptr;
  const std::string owner = fmt::format("{} {}", all_gather_text(ranks, run)[0], name_of_node());
  const Path folder = stage_folder(data) / fmt::format("convoy-data-{}", hash64(0, owner));
  const std::vector<std::string> folders = all_gather_text(ranks, folder);
  const Stopwatch watch;
  std::unique_ptr<StagedFiles> staged;
  if (std::ranges::find(folders, folder.string()) - folders.begin() == ranks.rank()) {
    staged = std::make_unique<StagedFiles>(files, folder);
  }
  all_gather_text(ranks, "copied");  // Nobody opens a copy before it is whole.
  log_info("staged {} of data in {} in {}", format_bytes(size_of_files(files)), folder,
           format_seconds(watch.seconds()));
  workload.read_copies_in(folder);
  return staged;
}

}  // namespace convoy
