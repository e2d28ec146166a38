#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "convoy/base/clock.h"
#include "convoy/comm/mpi.h"

namespace convoy {
namespace {

constexpr int data_tag = 1;
constexpr int failure_tag = 2;
constexpr int64_t most_bytes_per_message = int64_t{1} << 30;  // MPI counts in int
constexpr double seconds_for_rank_zero_to_react = 10;

struct FailureReport {
  ExitStatus status = ExitStatus::failure;
  std::array<char, 4000> message{};
};

void check(int code, const char* call) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error(cat(call, " failed: ", text.data()));
}

int small_count(int64_t bytes) {
  ensure(bytes <= most_bytes_per_message, "a control message is small");
  return static_cast<int>(bytes);
}

class SingleRank : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    ensure(sends.empty() && receives.empty(), "a single rank has no peers");
  }

  void all_gather(const void* mine, void* all, int64_t bytes) override {
    if (bytes > 0) std::memcpy(all, mine, bytes);
  }

  void broadcast(void* /*data*/, int64_t /*bytes*/) override {}
  void check_for_failures() override {}
  void report_failure(const Error& /*error*/) override {}
  void abort(ExitStatus /*status*/) override {}
  void finish() override {}
};

/// Every wait polls, so that rank 0 hears of a failure elsewhere instead of hanging.
class MpiRanks : public Communicator {
 public:
  MpiRanks() {
    // convoy prints the cause before it aborts, and Open MPI 4's banner would bury that.
    setenv("OMPI_MCA_orte_execute_quiet", "1", 0);
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    requests_.reserve(size_t{16} * size_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    for (const Message& message : receives) post(message, MPI_Irecv, "MPI_Irecv");
    for (const Message& message : sends) post(message, MPI_Isend, "MPI_Isend");
    complete();
  }

  void all_gather(const void* mine, void* all, int64_t bytes) override {
    check(MPI_Iallgather(mine, small_count(bytes), MPI_BYTE, all, small_count(bytes), MPI_BYTE,
                         MPI_COMM_WORLD, &requests_.emplace_back()),
          "MPI_Iallgather");
    complete();
  }

  void broadcast(void* data, int64_t bytes) override {
    check(MPI_Ibcast(data, small_count(bytes), MPI_BYTE, 0, MPI_COMM_WORLD,
                     &requests_.emplace_back()),
          "MPI_Ibcast");
    complete();
  }

  void check_for_failures() override {
    if (rank_ != 0) return;
    int arrived = 0;
    MPI_Status status;
    check(MPI_Iprobe(MPI_ANY_SOURCE, failure_tag, MPI_COMM_WORLD, &arrived, &status), "MPI_Iprobe");
    if (arrived == 0) return;
    check(MPI_Recv(&report_, sizeof report_, MPI_BYTE, status.MPI_SOURCE, failure_tag,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE),
          "MPI_Recv");
    throw RankFailure(status.MPI_SOURCE, Error(report_.message.data(), report_.status));
  }

  void report_failure(const Error& error) override {
    report_.status = error.status();
    std::strncpy(report_.message.data(), error.what(), report_.message.size() - 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(&report_, sizeof report_, MPI_BYTE, 0, failure_tag, MPI_COMM_WORLD, &request);
    // Staggered, so that if rank 0 stays silent just the lowest failing rank speaks.
    const double patience = seconds_for_rank_zero_to_react + 2.0 * std::min(rank_, 10);
    for (const Stopwatch waited; waited.seconds() < patience;) {
      int sent = 0;
      MPI_Test(&request, &sent, MPI_STATUS_IGNORE);
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  void abort(ExitStatus status) override {
    if (size_ == 1) return finish();
    MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status));
  }

  void finish() override {
    check(MPI_Ibarrier(MPI_COMM_WORLD, &requests_.emplace_back()), "MPI_Ibarrier");
    complete();
    MPI_Finalize();
  }

 private:
  template <class Start>
  void post(const Message& message, Start start, const char* call) {
    for (int64_t done = 0; done < message.bytes; done += most_bytes_per_message) {
      const int count = small_count(std::min(message.bytes - done, most_bytes_per_message));
      check(start(message.data + done, count, MPI_BYTE, message.peer, data_tag, MPI_COMM_WORLD,
                  &requests_.emplace_back()),
            call);
    }
  }

  void complete() {
    for (int64_t polls = 1;; ++polls) {
      int done = 0;
      check(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done,
                        MPI_STATUSES_IGNORE),
            "MPI_Testall");
      if (done != 0) break;
      if (polls % 32 != 0) continue;
      check_for_failures();
      std::this_thread::yield();  // to the loader's thread, or to ranks that share this core
    }
    requests_.clear();
  }

  int rank_ = 0;
  int size_ = 1;
  std::vector<MPI_Request> requests_;
  FailureReport report_;
};

int64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
}

bool has_mpi_launcher() {
  constexpr std::array signs{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"};
  return std::ranges::any_of(signs, [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

std::unique_ptr<Communicator> connect_ranks() {
  if (has_mpi_launcher()) {
    const int64_t launched = std::max(number_in("OMPI_COMM_WORLD_SIZE"), number_in("PMI_SIZE"));
    auto ranks = std::make_unique<MpiRanks>();
    if (ranks->size() >= launched) return ranks;
    throw InputError(cat("the launcher started ", launched, " ranks, but MPI connected only ",
                         ranks->size(), "; use the mpirun of ", mpi_version()));
  }
  // Otherwise each task would train alone, and all would write to one run folder.
  if (const int64_t tasks = number_in("SLURM_STEP_NUM_TASKS"); tasks > 1) {
    throw InputError(cat("srun started ", tasks, " tasks without MPI support; use srun --mpi=pmix",
                         " or mpirun, or srun -n 1 for a single rank"));
  }
  return std::make_unique<SingleRank>();
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view all = text.data();
  return std::string(all.substr(0, all.find_first_of(",\n")));
}

}  // namespace convoy
