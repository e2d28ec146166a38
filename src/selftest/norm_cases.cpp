#include "table.h"

namespace convoy::selftest {

void add_norm_cases(Table& /*t*/) {}

}  // namespace convoy::selftest
