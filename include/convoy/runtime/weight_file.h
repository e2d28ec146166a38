#pragma once

#include <map>
#include <memory>
#include <span>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"

namespace convoy {

class SafetensorsReader;
class TensorFileReader;

/// The weights in a checkpoint or a safetensors file, one tensor at a time. The file stays open, so
/// its run may go on and remove it. Failures throw InputError.
class WeightFile {
 public:
  explicit WeightFile(const Path& path);
  ~WeightFile();

  /// In PyTorch's order, like the values.
  const std::map<std::string, Shape>& shapes() const { return shapes_; }
  /// The job that trained them; empty in a file that convoy did not write.
  const std::string& job() const { return job_; }
  /// The fingerprint of that job's training data.
  const std::string& data() const { return data_; }
  /// Equal for a checkpoint and its export.
  const std::string& hash() const { return hash_; }

  void read(const std::string& name, std::span<float> values) const;

 private:
  std::unique_ptr<TensorFileReader> checkpoint_;
  std::unique_ptr<SafetensorsReader> safetensors_;
  std::map<std::string, Shape> shapes_;
  std::string job_;
  std::string data_;
  std::string hash_;
};

}  // namespace convoy
