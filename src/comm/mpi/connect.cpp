// Finding out whether there are other ranks.
#include <algorithm>
#include <cstdlib>

#include "calls.h"
#include "convoy/comm/mpi.h"
#include "convoy/device/single_rank.h"
#include "ranks.h"

namespace convoy {
namespace {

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
    int64_t launched = std::max(number_in("OMPI_COMM_WORLD_SIZE"), number_in("PMI_SIZE"));
    if (launched == 0) launched = number_in("SLURM_STEP_NUM_TASKS");  // PMIx sets no size.
    auto ranks = start_mpi();
    if (ranks->size() >= launched) return ranks;
    throw InputError(
        "the launcher started {} ranks, but MPI connected only {}; use the mpirun that belongs to "
        "{}",
        launched, ranks->size(), mpi_version());
  }
  // Otherwise each task would train alone, and all would write to one run folder.
  if (const int64_t tasks = number_in("SLURM_STEP_NUM_TASKS"); tasks > 1) {
    throw InputError(
        "srun started {} tasks without MPI support; use srun --mpi=pmix or mpirun, or srun -n 1 "
        "for a single rank",
        tasks);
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
