#include "convoy/convert/convert.h"

#include "convoy/base/text.h"
#include "named_arrays.h"
#include "pairs/case_transfer.h"
#include "sources/source.h"
#include "transfer.h"

namespace convoy {
namespace {

Tree record_of(const std::set<std::string>& kinds, const ConvertOptions& options) {
  Tree record = Tree::table({{"source", join({kinds.begin(), kinds.end()})}});
  const Partition& partition = options.partition;
  if (partition.val_fraction > 0) record.set("val_fraction", partition.val_fraction);
  if (partition.test_fraction > 0) record.set("test_fraction", partition.test_fraction);
  if (partition.folds > 0) record.set("folds", partition.folds);
  if (partition.is_asked() && !kinds.contains("text")) record.set("seed", partition.seed);
  if (!options.columns.group.empty()) record.set("group_column", options.columns.group);
  return record;
}

void publish(auto& writer, const ConvertOptions& options) {
  check_output(options);  // Another job may have made it meanwhile.
  writer.publish();
}

}  // namespace

ConvertResult convert(const ConvertOptions& options) {
  check_conversion(options);
  if (options.keeps_arrays) {
    publish(*transfer_named_arrays(options, record_of({"named arrays"}, options)), options);
    return {describe_dataset({.file = options.output})};
  }
  if (const Path first = sources_of(options).front().source; is_text_source(first, options)) {
    const char* kind = is_json_name(first) ? "JSON" : "text";
    const WrittenText text = write_tokens(options, record_of({kind}, options));
    publish(*text.dataset, options);
    return {describe_dataset({.file = options.output}), text.skipped};
  }
  Catalogue catalogue = make_catalogue(options);
  const Tree record = record_of(catalogue.kinds, options);
  if (catalogue.pairs) {
    publish(*transfer_cases(catalogue, options, record), options);
  } else {
    publish(*transfer(catalogue, options, record), options);
  }
  return {describe_dataset({.file = options.output}), catalogue.skipped};
}

Tree to_tree(const ConvertResult& result) {
  Tree tree = to_tree(result.dataset);
  tree.set("skipped", Tree::list_of(result.skipped));
  return tree;
}

}  // namespace convoy
