// Lets any thread read the cases' files in any order.
#pragma once

#include <fstream>
#include <map>
#include <mutex>

#include "pairs.h"

namespace convoy {

/// An archive gives its members only in its own order, in which a case's files lie far apart. So
/// they are copied, as they are, into one file beside the output. That file has no name, and so
/// outlasts no process.
class Spool {
 public:
  /// Throws WriteError.
  Spool(const Catalogue& catalogue, const Path& output);

  /// Throws InputError with only the cause.
  std::unique_ptr<Stream> open(const PairedFile& file);

 private:
  struct Copy {
    Range bytes;
    std::string damage;  ///< Why the member could not be read; else empty.
  };

  /// An archive, and a member's position in it.
  using Member = std::pair<const FileSet*, int64_t>;

  static Member member_of(const PairedFile& file);
  void copy(const PairedFile& file, const Path& output);

  std::map<Member, Copy> copies_;
  std::fstream file_;
  int64_t bytes_ = 0;
  std::mutex reading_;

  class CopyStream;
};

}  // namespace convoy
