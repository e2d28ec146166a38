#include "fuzz/target.h"

#include <algorithm>
#include <fstream>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "support/scratch.h"

namespace convoy::fuzz {

std::string Target::refusal_of(std::string_view input) const {
  // A copy with no room to spare, so that a sanitizer sees a read past its end.
  const std::vector<char> exact(input.begin(), input.end());
  try {
    parse({exact.data(), exact.size()});
    return "";
  } catch (const Error& error) {
    if (error.status() != ExitStatus::bad_input) throw;
    return error.what();
  }
}

const std::vector<Target>& all_targets() {
  static const std::vector<Target> targets = [] {
    log_errors_only();
    std::vector<Target> all = array_targets();
    for (Target& target : module_targets()) all.push_back(std::move(target));
    for (Target& target : text_targets()) all.push_back(std::move(target));
    for (Target& target : token_targets()) all.push_back(std::move(target));
    return all;
  }();
  return targets;
}

const Target& target_named(const std::string& name) {
  const auto found = std::ranges::find(all_targets(), name, &Target::name);
  if (found == all_targets().end()) throw Error("there is no fuzz target '{}'", name);
  return *found;
}

Path scratch_file(const std::string& name, std::string_view content) {
  static const ScratchFolder folder;
  // write_file() would wait for the disk each time, and so may truncating a file.
  std::filesystem::remove(folder / name);
  std::ofstream(folder / name, std::ios::binary) << content;
  return folder / name;
}

}  // namespace convoy::fuzz
