#pragma once

#include "convoy/graph/lowering.h"

namespace convoy::ops {

/// Takes room for an array of plain structs from a node's workspace.
template <class T>
T* take_array(Lowering& at, int64_t count) {
  return reinterpret_cast<T*>(at.take_bytes(checked_mul(count, sizeof(T))));
}

}  // namespace convoy::ops
