// Repeating a module's stored batch on the CPU, and comparing the results with PyTorch's.
#pragma once

#include "convoy/device/engine.h"
#include "convoy/model/module_check.h"

#include "convoy/plan/plan.h"
#include "convoy/session/module_check.h"

namespace convoy {

constexpr const char* plain_export_note =
    "A plain export loses custom backward passes and hooks unnoticed; convoy.save_module stores a "
    "batch that shows them";

class BatchChecker {
 public:
  /// Plans the check, with recomputation if it would take more than `wanted_bytes`. It allocates no
  /// weights. Throws InputError for a module that cannot be imported.
  BatchChecker(pt2::ArchivePtr archive, std::shared_ptr<const pt2::StoredBatch> batch, int threads,
               int64_t wanted_bytes);

  /// The memory that run() takes, and gives back.
  int64_t bytes() const;
  double flops() const;

  /// Only once.
  BatchCheck run();

 private:
  pt2::ArchivePtr archive_;
  std::shared_ptr<const pt2::StoredBatch> batch_;
  int threads_;
  std::unique_ptr<Engine> engine_;
  BatchGraph built_;
  Plan plan_;
};

/// Throws an Error that names the first tensors that differ, and the likely cause.
void require_match(const BatchCheck& check, const Path& file);

/// For a file without a stored batch. Throws an Error if its tracebacks show a custom
/// autograd.Function, and warns if they only suggest one.
void refuse_custom_functions(const pt2::Program& program, const Path& file);

/// What this process may still take, by the limits of its node and its own.
int64_t spare_process_bytes();

}  // namespace convoy
