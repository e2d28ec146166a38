#include "import/call.h"

namespace convoy::aten {

Rows factory_rows() {
  return {};
}

}  // namespace convoy::aten
