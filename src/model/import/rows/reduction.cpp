#include "import/call.h"

namespace convoy::aten {

Rows reduction_rows() {
  return {};
}

}  // namespace convoy::aten
