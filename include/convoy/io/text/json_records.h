// Files of records in JSON.
#pragma once

#include <functional>

#include "convoy/base/tree.h"
#include "convoy/io/text/utf8.h"

namespace convoy {

/// Calls visit(record, the line on which it starts) for each table in a JSON list, or in JSON
/// Lines. It holds one record at a time. Throws InputError with only the line and the cause.
void visit_json_records(TextReader& file, const std::function<void(const Tree&, int64_t)>& visit);

}  // namespace convoy
