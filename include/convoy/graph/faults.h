// Faults that only a running program can find, such as a computed index outside its axis.
//
// A fault is a variable with the role of a metric, which counts the cases since the program's
// start. Its name is a tag and then the message for the user. Training stops once it is not zero.
#pragma once

#include "convoy/graph/graph.h"

namespace convoy {

constexpr std::string_view fault_tag = "<fault ";

/// `number` tells apart the faults that have one message.
inline std::string fault_name(int64_t number, const std::string& message) {
  return std::string(fault_tag) + std::to_string(number) + "> " + message;
}

inline bool is_fault(const Variable& variable) {
  return variable.role == Variable::Role::metric && variable.name.starts_with(fault_tag);
}

inline std::string message_of_fault(const Variable& fault) {
  return fault.name.substr(fault.name.find('>') + 2);
}

}  // namespace convoy
