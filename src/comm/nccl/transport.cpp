// NCCL only moves bytes here: its own sums depend on buffer sizes and topology. The communicator is
// non-blocking, so that no call can hang on a rank that has gone.
#include <nccl.h>

#include <utility>

#include "convoy/base/poll.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/units.h"
#include "convoy/comm/nccl.h"

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 18, 0), "convoy needs NCCL 2.18 or later");

namespace convoy {
namespace {

constexpr const char* advice = "; set NCCL_DEBUG=WARN for details, or use --transport mpi";

std::string format_version(int code) {
  return cat(code / 10000, '.', code / 100 % 100, '.', code % 100);
}

int loaded_version() {
  int code = 0;
  ncclGetVersion(&code);
  return code;
}

void check(ncclResult_t result, const char* doing) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = trim(ncclGetLastError(nullptr));
  throw Error(cat("NCCL failed while ", doing, ": ", ncclGetErrorString(result),
                  detail.empty() ? "" : cat(" (", detail, ')'), advice));
}

class NcclTransport : public Transport {
 public:
  NcclTransport(Engine& engine, Communicator& ranks, double timeout_seconds)
      : engine_(engine), ranks_(ranks), timeout_seconds_(timeout_seconds) {
    ncclUniqueId id{};
    if (ranks.rank() == 0) check(ncclGetUniqueId(&id), "starting");
    ranks.broadcast(&id, sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    complete(ncclCommInitRankConfig(&communicator_, ranks.size(), id, ranks.rank(), &config),
             "connecting the ranks");
    engine.check_while_waiting([this] { is_ready("exchanging gradients"); });
  }

  // If the constructor throws, nothing is aborted: that could block ahead of the error's message,
  // and the job is about to end.
  ~NcclTransport() override {
    engine_.check_while_waiting({});
    if (communicator_ != nullptr) ncclCommAbort(communicator_);
  }
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    constexpr const char* doing = "exchanging gradients";
    auto* stream = static_cast<cudaStream_t>(engine_.native_stream(exchange_stream));
    // As one group they progress together, so that no order of peers can deadlock.
    check(ncclGroupStart(), doing);
    for (const Message& message : sends) {
      if (message.bytes == 0) continue;
      check(ncclSend(message.data, message.bytes, ncclUint8, message.peer, communicator_, stream),
            doing);
    }
    for (const Message& message : receives) {
      if (message.bytes == 0) continue;
      check(ncclRecv(message.data, message.bytes, ncclUint8, message.peer, communicator_, stream),
            doing);
    }
    // Until this is complete the transfers are not on the stream, and later work would pass them.
    complete(ncclGroupEnd(), doing);
  }

  void finish() override {
    engine_.wait();
    engine_.check_while_waiting({});
    complete(ncclCommFinalize(communicator_), "closing");
    check(ncclCommDestroy(std::exchange(communicator_, nullptr)), "closing");
  }

 private:
  /// Throws if NCCL or another rank has failed.
  bool is_ready(const char* doing) {
    ranks_.check_for_failures();
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(communicator_, &state), doing);
    check(state, doing);
    return state == ncclSuccess;
  }

  /// Waits for the host's part of a call.
  void complete(ncclResult_t result, const char* doing) {
    check(result, doing);
    if (poll_until(timeout_seconds_, [&] { return is_ready(doing); })) return;
    throw Error(cat("NCCL made no progress for ", format_seconds(timeout_seconds_), " while ",
                    doing, advice));
  }

  Engine& engine_;
  Communicator& ranks_;
  double timeout_seconds_;
  ncclComm_t communicator_ = nullptr;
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
      throw Error(cat("mismatched library versions: convoy was built against NCCL ",
                      version().built, " but loaded ", version().loaded,
                      "; load that version or a later one, or use", " --transport mpi"));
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
