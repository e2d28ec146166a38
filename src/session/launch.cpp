#include "convoy/session/launch.h"

#include "convoy/base/log.h"
#include "convoy/comm/mpi.h"
#include "convoy/os/signals.h"
#include "convoy/session/agreement.h"

namespace convoy {
namespace {

ExitStatus end_all_ranks(Launch& launch, const RankFailure& failure) {
  Communicator& ranks = *launch.ranks;
  if (ranks.rank() != 0) ranks.report_failure(failure);
  const std::string message = ranks.size() > 1
                                  ? fmt::format("rank {}: {}", failure.rank(), failure.what())
                                  : failure.what();
  log_error(message);
  if (launch.folder) launch.folder->mark_failed(message);
  launch.folder.reset();
  ranks.abort(failure.status());
  return failure.status();
}

}  // namespace

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error("out of RAM; ask for more memory, or lower micro_batch or shuffle_window");
  } catch (const std::exception& error) {
    return Error(error.what());
  }
}

ExitStatus run_on_ranks(const std::function<void(Launch&)>& work) {
  Launch launch{connect_ranks()};
  const int rank = launch.ranks->rank();
  report_crashes(rank);  // after MPI, which installs handlers of its own
  if (rank != 0) log_errors_only();
  try {
    require_one_program(*launch.ranks);
    work(launch);
    if (launch.transport) launch.transport->finish();
    // mpirun kills the other ranks as soon as one exits as paused.
    launch.folder.reset();
    launch.ranks->finish();
    return launch.status;
  } catch (const RankFailure& failure) {
    return end_all_ranks(launch, failure);
  } catch (const std::exception&) {
    return end_all_ranks(launch, {rank, current_error()});
  }
}

}  // namespace convoy
