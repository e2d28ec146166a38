#include "import/call.h"

namespace convoy::aten {

Rows random_rows() {
  return {};
}

}  // namespace convoy::aten
