// Converting in a batch job. convert() itself, in convert/convert.h, needs no session.
#pragma once

#include "convoy/cluster/request.h"
#include "convoy/convert/convert.h"

namespace convoy {

struct QueueConversionOptions {
  ConvertOptions conversion;  ///< It is checked before the job is queued.
  /// The same conversion as the words of a command line, after "convoy convert --threads=N".
  std::vector<std::string> words;
  std::string site;
  int threads = 0;                 ///< 0 takes 8, or the cores of a node if those are fewer.
  std::optional<int64_t> memory;   ///< In bytes. The default grows with the threads.
  std::optional<double> walltime;  ///< In seconds. The default is 4 hours, or the site's limit.
  bool dry_run = false;            ///< Whether to make the script, and neither write nor queue it.
};

struct QueuedConversion {
  Request request;
  std::string script;
  std::string job;  ///< The scheduler's number for the job. It is empty after a dry run.
  Path log;
};

QueuedConversion queue_conversion(const QueueConversionOptions& options);
Tree to_tree(const QueuedConversion& queued);

}  // namespace convoy
