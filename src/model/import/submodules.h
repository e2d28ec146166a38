// What a job says of a module's parts: the network's own keys, and its entries in `modules`.
#pragma once

#include <set>

#include "convoy/model/network.h"
#include "import.h"

namespace convoy {

/// The keys that a network and an entry of its `modules` both take.
const std::vector<std::string>& submodule_keys();

/// A *part* is a submodule or a stored tensor, and goes by its path in the module.
class Submodules {
 public:
  /// `network` must outlive this, and its archive must be open.
  explicit Submodules(const NetworkSpec& network);

  /// Checks the keys in the network's `table`, and fills in their defaults. Throws JobError, also
  /// for an entry that matches no part, or a `lora` that reaches no linear layer.
  void check(Section table) const;

  /// The innermost setting of each key wins, and of two entries for the same part the later.
  aten::ModuleTreatment treatment(const std::string& path) const;

  bool trains_batch_norm() const;

  /// The parts that own parameters, in the order of their first use.
  std::vector<NamedLayer> layers() const;

  /// The name of the matrix that the last linear layer has. Empty if there is none.
  const std::string& last_linear() const { return last_linear_; }

  const std::vector<std::string>& paths() const { return paths_; }

 private:
  void note_node(const pt2::Node& node);
  void check_entry(Section entry) const;
  void require_adapted(const Section& owner,
                       const std::function<bool(const std::string&)>& is_own) const;
  /// Whether the entry names just that part.
  bool names(const Tree& entry, const std::string& path) const;
  /// The length of the outermost path that the entry names among `path` and its parents.
  std::optional<size_t> depth_of_match(const Tree& entry, const std::string& path) const;
  Tree keys_of_part(const std::string& path) const;
  NamedLayer layer_of(const std::string& parameter) const;

  const NetworkSpec& network_;
  const pt2::Program& program_;
  std::vector<std::string> paths_;
  std::map<std::string, std::string> classes_;  // Without their packages, by path.
  std::set<std::string> linears_;               // The submodules that may have adapters.
  std::vector<std::string> parameters_;         // In the order of their first use.
  std::string last_linear_;
  std::set<std::string> seen_;
  std::map<std::string, std::string> adapting_modules_;  // By the matrix that they multiply by.
  std::set<std::string> otherwise_used_;                 // Parameters with any other use.
  std::map<std::string, int> name_counts_;               // How many names each stored tensor has.
};

}  // namespace convoy
