#include "convoy/session/doctor.h"
#include "convoy/base/subprocess.h"

#include "attention_check.h"
#include "convoy/base/units.h"
#include "convoy/comm/mpi.h"
#include "convoy/comm/nccl.h"
#include "convoy/engine/cpu.h"
#include "convoy/engine/cuda.h"
#include "convoy/io/hdf5/h5.h"
#include "convoy/os/cores.h"
#include "convoy/selftest/selftest.h"
#include "convoy/session/workload.h"
#include "devices.h"

namespace convoy {
namespace {

DeviceRequest device_to_test(const DoctorOptions& options, const Workload* workload) {
  DeviceRequest request{.resources = {.device = options.device.kind,
                                      .transport = options.transport,
                                      .threads = options.device.threads},
                        .tf32 = options.precision == "tf32",
                        .storage = storage_of(options.precision)};
  if (workload != nullptr) request = request_for(workload->job());
  request.debug_sync = options.debug_sync;
  request.connects_alone = request.resources.transport == "nccl";
  return request;
}

std::vector<LibraryReport> find_libraries() {
  std::vector<LibraryReport> libraries{{{"convoy", "", CONVOY_VERSION}},
                                       {{"mpi", "MPI " CONVOY_MPI_STANDARD, mpi_version()}},
                                       {{"hdf5", CONVOY_HDF5_VERSION, h5::version()}},
                                       {{"onednn", CONVOY_ONEDNN_VERSION, onednn_version()}}};
  const auto add_plugin = [&](const char* name, const auto& versions) {
    try {
      for (const LibraryVersion& version : versions()) libraries.push_back({version});
    } catch (const Error& error) {
      libraries.push_back({{name}, error.what()});
    }
  };
  add_plugin("cuda", [] { return load_cuda().versions(); });
  add_plugin("nccl", [] { return std::vector{load_nccl().version()}; });
  return libraries;
}

void save_profile(const Path& file, const Engine& engine) {
  if (!engine.model().runs_ahead) {
    throw InputError("--save-profile describes a GPU, and this is the CPU; pass --device cuda");
  }
  const std::string profile = static_cast<const CudaEngine&>(engine).device_profile();
  if (profile.empty()) throw InputError("--save-profile needs a build with cuDNN 9.8 or later");
  write_file(file, profile + '\n');
}

/// Starts this rank's device and tests it.
RankReport examine_rank(Session& session, const DoctorOptions& options, const Workload* workload) {
  const DeviceRequest request = device_to_test(options, workload);
  const int rank = session.ranks->rank();
  RankReport report{start_device(request, session), rank, host_name()};
  report.cores = format_cores(find_own_cores().own);  // Starting a GPU may have bound the rank.
  Engine& engine = *session.engine;
  if (session.is_first() && !options.profile_file.empty())
    save_profile(options.profile_file, engine);
  const bool tf32 = request.tf32 && report.facts.gpu;
  report.precision = request.tf32 && !tf32 ? "fp32" : request.precision();
  auto results = run_self_test(engine, *make_cpu_engine(1), tf32, request.storage);
  if (workload != nullptr && fuses_attention(engine)) {
    const std::span scratch(engine.reserve(attention_check_bytes), attention_check_bytes);
    append(results, check_attention(engine, workload->graph(), scratch));
  }
  report.self_test = describe_self_test(results);
  if (workload != nullptr) {
    report.convolutions = describe_self_test(check_convolutions(engine, workload->graph(), tf32));
  }
  return report;
}

void require_self_tests(const std::vector<RankReport>& ranks) {
  const auto passed = [](const Tree& test) {
    return test.is(Tree::Kind::null) || test.at("passed").boolean();
  };
  std::vector<std::string> failed;
  for (const RankReport& report : ranks) {
    if (passed(report.self_test) && passed(report.convolutions)) continue;
    failed.push_back(fmt::format("rank {} on {}", report.rank, report.host));
  }
  if (failed.empty()) return;
  throw Error(
      "the self-test failed for {}; do not train there. If it passes on other nodes, tell the "
      "site, and otherwise report it with doctor's --json",
      join(failed));
}

std::string examine_links(const DeviceFacts& device, Session& session) {
  Communicator& ranks = *session.ranks;
  if (ranks.size() == 1 && device.transport != "nccl") {
    return "not checked, since there is one rank";
  }
  check_links(*session.transport, *session.engine, ranks);
  session.wait_for_all_ranks();
  if (ranks.size() == 1) {
    return fmt::format("passed, with {} from the one rank to itself",
                       format_bytes(large_message_bytes));
  }
  return fmt::format("passed between every two ranks, and with {} around the ring",
                     format_bytes(large_message_bytes));
}

}  // namespace

DoctorResult doctor(Session& session, const DoctorOptions& options) {
  std::unique_ptr<Workload> workload;
  if (options.job) {
    const JobSource source(*options.job);
    workload = std::make_unique<Workload>(source.load(source.single_point()));
  }
  DoctorResult result;
  if (session.is_first()) result.libraries = find_libraries();
  try {
    const RankReport own = examine_rank(session, options, workload.get());
    for (const std::string& text : all_gather_text(*session.ranks, to_json(to_tree(own)))) {
      result.ranks.push_back(from_tree<RankReport>(parse_json(text, "a rank's report")));
    }
    // The other ranks wait for the verdict. If one failed first, it could end the first rank before
    // that had gathered all the reports.
    if (session.is_first()) require_self_tests(result.ranks);
    session.wait_for_all_ranks();
    result.collectives = examine_links(own.facts, session);
  } catch (const Error& error) {
    result.error = error.what();
    result.failure = std::current_exception();
  }
  return result;
}

Tree to_tree(const DoctorResult& result) {
  Tree versions = Tree::table();
  for (const auto& [version, problem] : result.libraries) {
    versions.set(version.name, problem.empty() ? Tree::table({{"built", version.built},
                                                              {"loaded", version.loaded}})
                                               : Tree::table({{"unavailable", problem}}));
  }
  Tree tree = Tree::table(
      {{"passed", !result.failure}, {"versions", versions}, {"ranks", to_tree(result.ranks)}});
  tree.set(result.failure ? "error" : "collectives",
           result.failure ? result.error : result.collectives);
  return tree;
}

}  // namespace convoy
