#include "convoy/graph/graph.h"

namespace convoy {

int64_t Graph::parameter_count() const {
  int64_t count = 0;
  for (const Variable& variable : variables) {
    if (variable.role != Variable::Role::parameter) continue;
    count = checked_add(count, element_count(variable.shape));
  }
  return count;
}

}  // namespace convoy
