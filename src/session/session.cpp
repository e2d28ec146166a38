#include "convoy/session/session.h"

#include "agreement.h"
#include "convoy/base/log.h"
#include "convoy/comm/mpi.h"

namespace convoy {
namespace {

ExitStatus end_all_ranks(Session& session, const RankFailure& failure) {
  Communicator& ranks = *session.ranks;
  if (ranks.rank() != 0) ranks.report_failure(failure);
  const std::string message = ranks.size() > 1
                                  ? fmt::format("rank {}: {}", failure.rank(), failure.what())
                                  : failure.what();
  log_error(message);
  if (session.folder) session.folder->mark_failed(message);
  session.folder.reset();
  ranks.abort(failure.status());
  return failure.status();
}

}  // namespace

Session::Session() : ranks(connect_ranks()) {}

void Session::end_operation() {
  if (transport) transport->finish();
  wait_for_all_ranks();
  folder.reset();
  transport.reset();
  host_engine.reset();
  engine.reset();
  earlier_seconds = seconds_since_process_start();
}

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

ExitStatus run_on_ranks(const std::function<void(Session&)>& work) {
  Session session;
  const int rank = session.ranks->rank();
  if (rank != 0) log_errors_only();
  try {
    require_one_program(*session.ranks);
    work(session);
    if (session.transport) session.transport->finish();
    // mpirun kills the other ranks as soon as one exits as paused.
    session.folder.reset();
    session.ranks->finish(session.status);
    return session.status;
  } catch (const RankFailure& failure) {
    return end_all_ranks(session, failure);
  } catch (const std::exception&) {
    return end_all_ranks(session, {rank, current_error()});
  }
}

}  // namespace convoy
