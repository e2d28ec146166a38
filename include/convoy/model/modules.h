// Networks that are PyTorch modules, as the other parts of the program see them.
//
// People overwrite a module's file all the time. So a resolved job names each module by two hashes,
// a run keeps a *copy* of the whole file, and its checkpoints and exports hold the *graph*, which
// is the file without its parameters.
#pragma once

#include "convoy/job/job.h"

namespace convoy {

/// One sample of the module's first argument as it was exported, with its channels last.
Shape sample_shape_of(const ModuleSpec& module);

/// The folder in a run or a sweep that holds the copies.
constexpr const char* module_copies_folder = "modules";

/// Where a job's modules may be found apart from their own files. They are sought in this order.
struct KeptModules {
  /// The folders of runs and sweeps whose copies may be used. A job without hashes whose file is
  /// gone takes the copy in the first two.
  std::vector<Path> folders;
  /// Gives what graphs_of() once gave, or nothing. It may be empty.
  std::function<std::string()> graphs;
  /// The copies that stand for some files, whatever those hold by now.
  std::map<Path, Path> pinned;
};

/// The graphs that a checkpoint or an export holds.
KeptModules stored_modules(std::string graphs);

/// The graphs of all the job's modules, as JSON. It is empty for a job without any.
std::string graphs_of(const JobSpec& job);

/// The name of the module's copy, which follows from its file's name and its hashes.
std::string copy_name_of(const ModuleSpec& module);

/// Copies the whole module. Throws InputError if its file has changed since it was opened, and
/// WriteError.
void copy_module(const ModuleSpec& module, const Path& copy);

/// Opens the job's modules anew by their hashes, so that they are read from copies made since.
void reopen_modules(JobSpec& job, const KeptModules& kept);

}  // namespace convoy
