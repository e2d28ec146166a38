// The files inside a .pt2 file, or inside its compact form. Errors have only the cause.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "convoy/pt2/archive.h"

namespace convoy::pt2 {

/// Names are without the zip's top folder. Any thread may call the functions.
class Members {
 public:
  using Consumer = std::function<void(std::string_view)>;

  virtual ~Members() = default;

  /// In the order in which they lie.
  virtual const std::vector<std::string>& names() const = 0;
  virtual bool has(const std::string& name) const = 0;
  virtual int64_t size(const std::string& name) const = 0;

  /// Passes on the whole member in pieces, and verifies its checksum. It is fast only for members
  /// that are taken in their order.
  virtual void stream(const std::string& name, const Consumer& consume) const = 0;
  /// Gives bytes that lie within the member. Unless that is seekable, it streams all of it.
  virtual std::string read(const std::string& name, Range bytes) const = 0;
  /// PyTorch compresses nothing, so all members of its own files are seekable.
  virtual bool is_seekable(const std::string& name) const = 0;

  /// As stream(). Throws for a member of more than `most_bytes`.
  std::string whole(const std::string& name, int64_t most_bytes) const;
};

std::unique_ptr<Members> open_zip(const Path& file);

/// The compact form of some members, and its reader. Those in `replaced` get that content instead.
std::string pack(const Members& members, const std::vector<std::string>& names,
                 const std::map<std::string, std::string>& replaced);
std::unique_ptr<Members> unpack(std::string_view bytes);

/// What open_archive() does with a zip's members. `name` becomes the archive's path().
ArchivePtr open_members(std::unique_ptr<Members> members, const Path& name);

}  // namespace convoy::pt2
