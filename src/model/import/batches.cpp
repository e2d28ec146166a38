#include "batches.h"

#include "convoy/base/error.h"

namespace convoy::aten {

void change_batch(FlatGraph& /*graph*/, const pt2::Program& /*program*/, int64_t /*batch*/) {
  throw InputError("its sizes are fixed");
}

}  // namespace convoy::aten
