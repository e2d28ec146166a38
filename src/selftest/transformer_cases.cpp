#include "table.h"

namespace convoy::selftest {

void add_transformer_cases(Table& /*t*/) {}

}  // namespace convoy::selftest
