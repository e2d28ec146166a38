// NCCL only moves bytes here: its own sums depend on buffer sizes and topology. Communicators are
// non-blocking, so that no call can hang on a rank that has gone.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "convoy/base/poll.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/units.h"
#include "convoy/comm/nccl.h"

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 18, 0), "convoy needs NCCL 2.18 or later");

namespace convoy {
namespace {

constexpr const char* advice = "; set NCCL_DEBUG=WARN for details, or use --transport mpi";

std::string format_version(int code) {
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

int loaded_version() {
  int code = 0;
  ncclGetVersion(&code);
  return code;
}

void check(ncclResult_t result, const char* doing) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = trim(ncclGetLastError(nullptr));
  throw Error("NCCL failed while {}: {}{}{}", doing, ncclGetErrorString(result),
              detail.empty() ? "" : fmt::format(" ({})", detail), advice);
}

/// NCCL tells nodes apart by this.
std::string name_of_host() {
  const std::string given = environment("NCCL_HOSTID");
  return given.empty() ? host_name() : given;
}

/// A communicator gives every pair as few channels as its worst pair gets, which across a network
/// is one or two (ncclTopoComputeP2pChannels in NCCL's source). So where the ranks span nodes,
/// those of a node have a second one, which keeps all of NVLink's.
class NcclTransport : public Transport {
 public:
  NcclTransport(Engine& engine, Communicator& ranks, double timeout_seconds)
      : engine_(engine), ranks_(ranks), timeout_seconds_(timeout_seconds) {
    const std::vector<std::string> hosts = all_gather_text(ranks, name_of_host());
    std::vector<int> all(ranks.size());
    std::iota(all.begin(), all.end(), 0);
    auto near = filtered(all, [&](int rank) { return hosts[rank] == hosts[ranks.rank()]; });
    if (near.size() == 1 || near.size() == all.size()) near.clear();
    connect(near);
    connect(all);
    engine.check_while_waiting([this] { is_ready("exchanging gradients"); });
  }

  // If the constructor throws, nothing is aborted: that could block ahead of the error's message,
  // and the job is about to end.
  ~NcclTransport() override {
    engine_.check_while_waiting({});
    for (const Team& team : teams_) ncclCommAbort(team.communicator);
  }
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  /// All ranks use their teams in one order and on one stream, so that none waits in a circle.
  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    constexpr const char* doing = "exchanging gradients";
    auto* stream = static_cast<cudaStream_t>(engine_.native_stream(exchange_stream));
    for (const Team& team : teams_) {
      const auto post = [&](auto call, std::span<const Message> messages) {
        for (const Message& message : messages) {
          if (message.bytes == 0 || &team_for(message.peer) != &team) continue;
          check(call(message.data, message.bytes, ncclUint8, team.number_of(message.peer),
                     team.communicator, stream),
                doing);
        }
      };
      // As one group they progress together, so that no order of peers can deadlock.
      check(ncclGroupStart(), doing);
      post(ncclSend, sends);
      post(ncclRecv, receives);
      // Until this is complete the transfers are not on the stream, and later work would pass them.
      complete(ncclGroupEnd(), doing);
    }
  }

  void finish() override {
    engine_.wait();
    engine_.check_while_waiting({});
    while (!teams_.empty()) {
      ncclComm_t communicator = teams_.back().communicator;
      complete(ncclCommFinalize(communicator), "closing");
      teams_.pop_back();
      check(ncclCommDestroy(communicator), "closing");
    }
  }

 private:
  /// The ranks of one communicator.
  struct Team {
    std::vector<int> members;  ///< In order.
    ncclComm_t communicator = nullptr;

    int number_of(int rank) const {
      return static_cast<int>(std::ranges::lower_bound(members, rank) - members.begin());
    }
  };

  /// All ranks call this together, each with its own team. An empty one is left out.
  void connect(const std::vector<int>& members) {
    const bool is_needed = !members.empty();
    ncclUniqueId own{};
    if (is_needed && members[0] == ranks_.rank()) check(ncclGetUniqueId(&own), "starting");
    const std::vector<ncclUniqueId> ids = all_gather(ranks_, own);
    if (!is_needed) return;
    Team& team = teams_.emplace_back(Team{members});
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    complete(ncclCommInitRankConfig(&team.communicator, static_cast<int>(members.size()),
                                    ids[members[0]], team.number_of(ranks_.rank()), &config),
             "connecting the ranks");
  }

  const Team& team_for(int peer) const {
    return std::ranges::binary_search(teams_.front().members, peer) ? teams_.front()
                                                                    : teams_.back();
  }

  /// Throws if NCCL or another rank has failed.
  bool is_ready(const char* doing) {
    ranks_.check_for_failures();
    bool are_all_ready = true;
    for (const Team& team : teams_) {
      ncclResult_t state = ncclSuccess;
      check(ncclCommGetAsyncError(team.communicator, &state), doing);
      check(state, doing);
      are_all_ready = are_all_ready && state == ncclSuccess;
    }
    return are_all_ready;
  }

  /// Waits for the host's part of a call.
  void complete(ncclResult_t result, const char* doing) {
    check(result, doing);
    if (poll_until(timeout_seconds_, [&] { return is_ready(doing); })) return;
    throw Error("NCCL made no progress for {} while {}{}", format_seconds(timeout_seconds_), doing,
                advice);
  }

  Engine& engine_;
  Communicator& ranks_;
  double timeout_seconds_;
  std::vector<Team> teams_;  // the node's, if there is one, and then that of all ranks
};

class Plugin : public NcclPlugin {
 public:
  LibraryVersion version() const override {
    return {"nccl", format_version(NCCL_VERSION_CODE), format_version(loaded_version())};
  }

  std::unique_ptr<Transport> connect(Engine& engine, Communicator& ranks,
                                     double timeout_seconds) const override {
    const int loaded = loaded_version();
    if (loaded / 10000 != NCCL_MAJOR || loaded / 100 % 100 < NCCL_MINOR) {
      throw Error(
          "mismatched library versions: convoy was built against NCCL {} but loaded {}; load that "
          "version or a later one, or use --transport mpi",
          version().built, version().loaded);
    }
    if (environment("NCCL_COMM_BLOCKING") == "1") {
      throw InputError(
          "NCCL_COMM_BLOCKING=1 would make NCCL's calls wait with no deadline; unset it");
    }
    return std::make_unique<NcclTransport>(engine, ranks, timeout_seconds);
  }
};

}  // namespace
}  // namespace convoy

extern "C" const convoy::NcclPlugin* convoy_nccl_plugin() {
  static const convoy::Plugin plugin;
  return &plugin;
}
