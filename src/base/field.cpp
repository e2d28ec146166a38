#include "convoy/base/field.h"

#include "convoy/base/text.h"
#include "convoy/base/tree.h"

namespace convoy {

std::string describe_field(const Field& field) {
  const size_t start = field::is_array(field.name) ? field::of_array("").size() : 0;
  return fmt::format("{} ({} {})", field.name.substr(start),
                     field.shape.empty() ? "one" : format_shape(field.shape), name_of(field.dtype));
}

std::string describe_fields(const Fields& fields) {
  return join(transformed(fields, describe_field));
}

Tree to_tree(const Fields& fields) {
  Tree all = Tree::table();
  for (const Field& field : fields) {
    all.set(field.name,
            Tree::table({{"shape", Tree::list_of(field.shape)}, {"dtype", name_of(field.dtype)}}));
  }
  return all;
}

}  // namespace convoy
