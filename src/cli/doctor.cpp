#include <algorithm>

#include "commands.h"
#include "convoy/base/units.h"
#include "convoy/comm/mpi.h"
#include "convoy/comm/nccl.h"
#include "convoy/data/describe.h"
#include "convoy/engine/cpu.h"
#include "convoy/engine/cuda.h"
#include "convoy/io/hdf5/h5.h"
#include "convoy/os/cores.h"
#include "convoy/selftest/links.h"
#include "convoy/selftest/selftest.h"
#include "convoy/session/devices.h"
#include "convoy/session/job_source.h"
#include "convoy/session/workload.h"

namespace convoy::cli {
namespace {

/// The first choice is the default.
std::string chosen(const Arguments& arguments, const std::string& name,
                   const std::vector<std::string>& choices) {
  if (!arguments.has(name)) return choices.front();
  const std::string& word = arguments.text(name);
  if (std::ranges::count(choices, word) > 0) return word;
  throw InputError("--{} cannot be '{}'; {}", name, word, suggest(word, choices));
}

DeviceRequest read_request(const Arguments& arguments) {
  const std::string precision = chosen(arguments, "precision", {"fp32", "tf32", "bf16", "fp16"});
  return {.resources = {.device = chosen(arguments, "device", {"auto", "cpu", "cuda"}),
                        .transport = chosen(arguments, "transport", {"auto", "nccl", "mpi"}),
                        .threads = static_cast<int>(arguments.integer("threads", 1, 1024, 0))},
          .tf32 = precision == "tf32",
          .storage = storage_of(precision)};
}

/// Null if the command names no job.
std::unique_ptr<Workload> read_workload(const Arguments& arguments) {
  if (!arguments.has_operand()) {
    if (!arguments.has("set") && !arguments.has("point")) return nullptr;
    throw InputError("--set and --point need a job, as in convoy doctor job.toml --point 1");
  }
  if (const std::string& word = arguments.operand(); word == "cpu" || word == "cuda") {
    throw InputError("convoy doctor takes a job file; for the device, write --device {}", word);
  }
  JobOptions job = read_job_options(arguments);
  if (arguments.has("precision")) {
    const std::string& precision = arguments.text("precision");
    job.settings.insert(job.settings.begin(),
                        {"train.precision", precision, fmt::format("--precision {}", precision)});
  }
  const JobSource source(job);
  return std::make_unique<Workload>(source.load(source.single_point()));
}

/// What is to be tested.
struct Examination {
  explicit Examination(const Arguments& arguments)
      : workload(read_workload(arguments)),
        request(workload ? request_for(workload->job()) : read_request(arguments)),
        profile_file(arguments.text_or("save-profile", "")) {
    request.debug_sync = arguments.has("debug-sync");
    request.connects_alone = request.resources.transport == "nccl";
  }

  std::unique_ptr<Workload> workload;
  DeviceRequest request;
  Path profile_file;
};

/// By library, either `built` and `loaded`, or why it is `unavailable`.
Tree find_versions() {
  Tree versions = Tree::table();
  const auto add = [&](const LibraryVersion& library) {
    versions.set(library.name, Tree::table({{"built", library.built}, {"loaded", library.loaded}}));
  };
  const auto add_plugin = [&](const char* name, const std::function<void()>& load) {
    try {
      load();
    } catch (const Error& error) {
      versions.set(name, Tree::table({{"unavailable", error.what()}}));
    }
  };
  add({"convoy", "", CONVOY_VERSION});
  add({"mpi", "MPI " CONVOY_MPI_STANDARD, mpi_version()});
  add({"hdf5", CONVOY_HDF5_VERSION, h5::version()});
  add({"onednn", CONVOY_ONEDNN_VERSION, onednn_version()});
  add_plugin("cuda", [&] { std::ranges::for_each(load_cuda().versions(), add); });
  add_plugin("nccl", [&] { add(load_nccl().version()); });
  return versions;
}

void save_profile(const Path& file, const Engine& engine) {
  if (!engine.model().runs_ahead) {
    throw InputError("--save-profile describes a GPU, and this is the CPU; pass --device cuda");
  }
  const std::string profile = static_cast<const CudaEngine&>(engine).device_profile();
  if (profile.empty()) throw InputError("--save-profile needs a build with cuDNN 9.8 or later");
  write_file(file, profile + '\n');
}

/// Starts the device and tests it. Returns what every rank found.
Tree examine_ranks(const Examination& examination, Session& session) {
  const DeviceRequest& request = examination.request;
  Communicator& ranks = *session.ranks;
  const RankCores cores = gather_cores(ranks).at(ranks.rank());
  Tree facts = to_tree(start_device(request, session));
  if (ranks.rank() == 0 && !examination.profile_file.empty()) {
    save_profile(examination.profile_file, *session.engine);
  }
  facts.erase("ranks");
  facts.set("rank", ranks.rank());
  facts.set("host", cores.host);
  facts.set("cores", format_cores(cores.own));
  const bool tf32 = request.tf32 && facts.find("gpu") != nullptr;
  facts.set("precision", request.tf32 && !tf32 ? "fp32" : request.precision());
  std::vector<SelfTestResult> results = run_self_test(*session.engine, tf32);
  if (is_half(request.storage)) {
    std::ranges::move(run_half_self_test(*session.engine, request.storage),
                      std::back_inserter(results));
  }
  facts.set("self_test", describe_self_test(results));
  if (examination.workload) {
    const Graph& graph = examination.workload->graph();
    facts.set("convolutions", describe_self_test(check_convolutions(*session.engine, graph, tf32)));
  }

  Tree all = Tree::list();
  for (const std::string& text : all_gather_text(ranks, to_json(facts))) {
    all.push(parse_json(text, "a rank's report"));
  }
  return all;
}

void require_self_tests(const Tree& ranks) {
  std::vector<std::string> failed;
  for (const Tree& rank : ranks.items()) {
    const auto passed = [&](const char* test) {
      return !rank.has(test) || rank.at(test).at("passed").boolean();
    };
    if (passed("self_test") && passed("convolutions")) continue;
    failed.push_back(
        fmt::format("rank {} on {}", rank.at("rank").integer(), rank.at("host").text()));
  }
  if (failed.empty()) return;
  throw Error(
      "the self-test failed for {}; do not train there. If it passes on other nodes, tell the "
      "site, and otherwise report it with doctor's --json",
      join(failed));
}

/// `first` is what rank 0 found.
std::string examine_links(const Tree& first, Session& session) {
  Communicator& ranks = *session.ranks;
  if (ranks.size() == 1 && first.text_or("transport", "") != "nccl") {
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

std::string format_library(const std::string& name, const Tree& library) {
  const std::string start = fmt::format("  {}{}", name, std::string(8 - name.size(), ' '));
  if (const Tree* why = library.find("unavailable"))
    return fmt::format("{}{}\n", start, why->text());
  const std::string& built = library.at("built").text();
  return fmt::format("{}{}{}\n", start, library.at("loaded").text(),
                     built.empty() ? "" : fmt::format(" (built against {})", built));
}

std::string format_device(const Tree& rank) {
  const Tree* gpu = rank.find("gpu");
  if (gpu == nullptr)
    return fmt::format("cpu, {}", count_of(rank.at("threads").integer(), "thread"));
  return fmt::format("GPU {} ({}, sm_{}, {}, {})", gpu->at("index").integer(),
                     gpu->at("name").text(), gpu->at("architecture").integer(),
                     format_bytes(gpu->at("total_bytes").integer()), gpu->at("uuid").text());
}

std::string format_convolutions(const Tree& rank) {
  const Tree* test = rank.find("convolutions");
  if (test == nullptr) return "";
  return fmt::format("The job's convolutions: {}\n", test->at("cases").items().empty()
                                                         ? "it has none"
                                                         : test->at("summary").text());
}

std::string format_rank(const Tree& rank) {
  return fmt::format("\nRank {} on {}, cores {}: {}\nSelf-test in {}: {}\n{}",
                     rank.at("rank").integer(), rank.at("host").text(), rank.at("cores").text(),
                     format_device(rank), rank.at("precision").text(),
                     rank.at("self_test").at("summary").text(), format_convolutions(rank));
}

std::string format_report(const Tree& report) {
  std::string text = "Versions\n";
  const Tree& versions = report.at("versions");
  for (const std::string& name : versions.keys()) text += format_library(name, versions.at(name));
  for (const Tree& rank : report.at("ranks").items()) text += format_rank(rank);
  if (const Tree* links = report.find("collectives"))
    text += fmt::format("\nCollectives: {}\n", links->text());
  return text + (report.at("passed").boolean() ? "\nAll checks passed.\n" : "\nA check FAILED.\n");
}

void run_doctor(const Arguments& arguments, Session& session) {
  const Examination examination(arguments);
  const bool is_first = session.ranks->rank() == 0;
  Tree report = Tree::table({{"passed", false},
                             {"versions", is_first ? find_versions() : Tree()},
                             {"ranks", Tree::list()}});
  try {
    report.set("ranks", examine_ranks(examination, session));
    // The others wait for the verdict, since a failure of theirs could cut rank 0's gathering
    // short.
    if (is_first) require_self_tests(report.at("ranks"));
    session.wait_for_all_ranks();
    report.set("collectives", examine_links(report.at("ranks").items().front(), session));
    report.set("passed", true);
  } catch (const Error& error) {
    // What was learnt before a failure is what explains it.
    report.set("error", error.what());
    if (is_first) arguments.print(report, format_report(report));
    throw;
  }
  if (is_first) arguments.print(report, format_report(report));
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .operand = "[JOB]",
      .summary = "Show and test versions, devices and a job's convolutions, alone or under mpirun",
      .example = "mpirun -np 4 convoy doctor job.toml --device cuda",
      .options = {{"device", "NAME", "auto, cpu or cuda"},
                  {"precision", "NAME", "fp32, tf32, bf16 or fp16 (default: the job's, or fp32)"},
                  {"transport", "NAME", "between GPUs: nccl (the default), or mpi"},
                  {"threads", "N", "threads per rank (default: its share of the cores)"},
                  {"set", "KEY=VALUE", "override a key of the job; repeatable", true},
                  {"point", "N", "the Nth point of the job's [sweep]"},
                  {"save-profile", "FILE", "write cuDNN's description of the GPU, as JSON"},
                  {"debug-sync", "", "wait for the GPU after each op, to name one that faults"}},
      .run_on_ranks = run_doctor};
}

}  // namespace convoy::cli
