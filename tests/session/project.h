#pragma once

#include "convoy/data/dataset_writer.h"
#include "convoy/session/train.h"
#include "support/catch.h"
#include "support/home.h"

namespace convoy {

/// A fixture with a tiny dataset and a job for it, in the working folder.
struct Project : ScratchHome {
  Project() {
    std::filesystem::current_path(folder.path());
    write_dataset("d.h5");
    write_file(folder / "job.toml", R"(
data = { train = "d.h5:train", eval = "d.h5:val" }
networks.model.layers = [{ type = "flatten" }, { type = "dense", units = 3, name = "head" }]
optimizer = { type = "sgd", lr = 0.01 }
train = { steps = 4, batch = 8, micro_batch = 4 }
resources = { device = "cpu", threads = 1 }
)");
  }
  ~Project() { std::filesystem::current_path(earlier_folder); }

  /// Grey images of 8 by 8 in three classes: 128 rows of "train", and 16 each of "val" and "test".
  void write_dataset(const std::string& name, unsigned seed = 1) const {
    DatasetHeader header{.classes = {"a", "b", "c"}};
    for (const auto& [split, rows] : {std::pair("train", 128), {"val", 16}, {"test", 16}}) {
      header.splits.push_back({.name = split, .rows = rows, .image_shape = {8, 8, 1}});
      for (int row = 0; row < rows; ++row) header.splits.back().labels.push_back(row % 3);
    }
    DatasetWriter writer(folder / name, header);
    for (size_t split = 0; split < header.splits.size(); ++split) {
      std::vector<std::byte> pixels(header.splits[split].rows * 64);
      for (std::byte& pixel : pixels) {
        seed = seed * 1664525 + 1013904223;
        pixel = static_cast<std::byte>(seed >> 24);
      }
      writer.write(split, 0, pixels);
    }
    writer.publish();
  }

  /// The job with each of `settings`, as --set takes them.
  JobOptions job(const std::vector<std::string>& settings = {}, const Path& run = "run") const {
    JobOptions options{.file = folder / "job.toml", .run_dir = folder / run};
    for (const std::string& setting : settings) options.settings.push_back(read_setting(setting));
    return options;
  }

  TrainResult trained(const std::vector<std::string>& settings = {},
                      const Path& run = "run") const {
    Session session;
    return train(session, {.job = job(settings, run)});
  }

  Path earlier_folder = std::filesystem::current_path();
};

}  // namespace convoy
