// The dataset.json of the Medical Segmentation Decathlon, and of both versions of nnU-Net.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace convoy {

/// The name of a mask's value that is neither trained on nor scored.
constexpr const char* ignored_class = "ignore";

struct DatasetJson {
  std::string file;                       ///< For messages. It is empty where there is none.
  std::map<int64_t, std::string> labels;  ///< The name of each value that masks may hold.
  std::vector<std::string> modalities;    ///< The name of each channel.
};

/// Another program's dataset.json gives neither labels nor modalities. Throws InputError.
DatasetJson parse_dataset_json(const std::string& text, const std::string& file);

}  // namespace convoy
