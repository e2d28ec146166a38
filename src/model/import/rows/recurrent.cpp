#include "import/call.h"

namespace convoy::aten {

Rows recurrent_rows() {
  return {};
}

}  // namespace convoy::aten
