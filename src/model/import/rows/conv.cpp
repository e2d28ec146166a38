#include "import/call.h"

namespace convoy::aten {

Rows conv_rows() {
  return {};
}

}  // namespace convoy::aten
