// Where the values of stored tensors lie, and reading them. Errors have only the cause.
#pragma once

#include "convoy/pt2/archive.h"
#include "members.h"

namespace convoy::pt2 {

/// A strided view of a member, which holds a whole storage.
struct Payload {
  std::string member;
  TensorMeta meta;
  Shape strides;
  Range extent;  ///< The elements of the storage that the view spans.
  bool is_parameter = false;
  std::string owner;  ///< As StoredTensor has it.
};

/// By the tensors' names.
using Payloads = std::map<std::string, Payload>;

/// Adds the tensors of a PayloadConfig, whose members lie in `folder`.
void add_payloads(const Tree& config, const std::string& folder, Payloads& payloads);

/// Throws unless the member holds all of the tensor.
void require_present(const Members& members, const std::string& name, const Payload& payload);

void read_payload(const Members& members, const Payload& payload, std::span<float> values);
void read_payload(const Members& members, const Payload& payload, std::span<double> values);

}  // namespace convoy::pt2
