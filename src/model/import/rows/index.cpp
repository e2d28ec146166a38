#include "import/call.h"

namespace convoy::aten {

Rows index_rows() {
  return {};
}

}  // namespace convoy::aten
