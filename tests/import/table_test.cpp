// The table of PyTorch's ops, against the fixtures and the manual.
#include <regex>

#include "convoy/base/lists.h"
#include "convoy/base/text.h"
#include "import/flat_graph.h"
#include "support/catch.h"

using namespace convoy;
using namespace convoy::aten;

namespace {

std::string supported_ops_outside(const std::set<std::string>& ops) {
  return join(filtered(supported_ops(), [&](const std::string& op) { return !ops.contains(op); }));
}

}  // namespace

TEST_CASE("each row of the table is reached by a fixture that has a stored batch") {
  std::set<std::string> reached;
  for (const Path& file : entries_of(Path(CONVOY_SOURCE_DIR) / "tests/fixtures/modules")) {
    if (file.extension() != ".pt2") continue;
    const pt2::ArchivePtr archive = pt2::open_archive(file);
    REQUIRE(archive->evaluation() != nullptr);
    for (const pt2::Program* program : {&archive->program(), archive->evaluation()}) {
      FlatGraph graph = flatten(*program);
      drop_dead_steps(graph, *program);
      for (const Step& step : graph.steps) {
        if (step.row != nullptr) reached.insert(step.row->op);
      }
    }
  }
  CHECK_THAT(supported_ops_outside(reached), Catch::Matchers::Equals(""));
}

TEST_CASE("the manual's list of ops is the table's") {
  const std::string page = read_file(Path(CONVOY_SOURCE_DIR) / "docs/format-reference.md");
  const size_t start = page.find("\n## PyTorch's ops");
  REQUIRE(start != std::string::npos);
  const std::string section = page.substr(start, page.find("\n## ", start + 1) - start);
  const std::regex name("`(\\w+)`");
  const std::set<std::string> listed(
      std::sregex_token_iterator(section.begin(), section.end(), name, 1), {});
  CHECK_THAT(supported_ops_outside(listed), Catch::Matchers::Equals(""));
  for (const std::string& op : listed) {
    INFO(op);
    CHECK(find_row(op) != nullptr);
  }
}
