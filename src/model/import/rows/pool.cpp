#include "import/call.h"

namespace convoy::aten {

Rows pool_rows() {
  return {};
}

}  // namespace convoy::aten
