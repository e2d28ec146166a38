#include "convoy/pt2/archive.h"

#include <cmath>

#include "convoy/base/error.h"
#include "convoy/pt2/stored_batch.h"
#include "support/catch.h"
#include "support/module_contents.h"
#include "support/scratch.h"

namespace convoy::pt2 {
namespace {

using Values = std::vector<double>;
using Names = std::vector<std::string>;

constexpr const char* graph_json = "models/model.json";
constexpr const char* weights_json = "data/weights/model_weights_config.json";

/// The class Stored of tools/python/modules/storage.py.
Path stored_file() {
  return module_fixtures() / "special/stored_tensors.pt2";
}

const StoredTensor& tensor_named(const Program& program, const std::string& name) {
  for (const auto& [value, tensor] : program.stored) {
    if (tensor.name == name) return tensor;
  }
  throw Error("there is no tensor {}", name);
}

Values values_of(const Archive& archive, const StoredTensor& tensor) {
  Values values(element_count(tensor.meta.shape));
  archive.read(tensor, values);
  std::vector<float> singles(values.size());
  archive.read(tensor, singles);
  CHECK(Values(singles.begin(), singles.end()) == values);
  return values;
}

Values values_of(const Archive& archive, const std::string& name) {
  return values_of(archive, tensor_named(archive.program(), name));
}

struct Edit {
  std::string member;
  std::string old;
  std::string replacement;
};

/// Each edit replaces the first match.
ArchivePtr edited(const std::vector<Edit>& edits, const Path& file = stored_file()) {
  ModuleContents contents = contents_of(file);
  for (const auto& [member, old, replacement] : edits) {
    std::string& text = contents.at(member);
    text.replace(text.find(old), old.size(), replacement);
  }
  return open_contents(contents);
}

TEST_CASE("tensors are read in any type, with their strides and offsets") {
  const ArchivePtr archive = open_archive(stored_file());
  CHECK(values_of(*archive, "transposed") == Values{0, 3, 1, 4, 2, 5});
  CHECK(values_of(*archive, "later") == Values{8, 9, 10, 11});
  CHECK(values_of(*archive, "repeated") == Values{1, 2, 1, 2});
  for (const char* name : {"as_float16", "as_bfloat16", "as_float64"}) {
    CHECK(values_of(*archive, name) == Values{-2.5, 0, 0x1p-24, 96});
  }
  for (const char* name : {"as_int8", "as_int32", "as_int64"}) {
    CHECK(values_of(*archive, name) == Values{-2, 0, 0, 96});
  }
  CHECK(values_of(*archive, "as_bool") == Values{1, 0, 1, 1});
}

TEST_CASE("a program has its ties, its roles and the names of its signature") {
  const ArchivePtr archive = open_archive(stored_file());
  const Program& program = archive->program();
  CHECK(tensor_named(program, "second.weight").owner == "first.weight");
  CHECK(tensor_named(program, "later").owner == "later");
  CHECK(tensor_named(program, "transposed").requires_grad);
  CHECK_FALSE(tensor_named(program, "later").requires_grad);
  CHECK_FALSE(tensor_named(program, "repeated").is_persistent);
  CHECK(transformed(program.inputs, &Port::name) == Names{"x", "more.shift"});
  CHECK(transformed(program.outputs, &Port::name) ==
        Names{"y", "range.low", "range.high", "rest.0"});
  CHECK(program.fixed.at("scale").integer == 3);
  CHECK(program.modules == Names{"first", "second"});
  CHECK(program.batches.begin == 2);
  CHECK(program.batches.end > 1000);
  CHECK(program.graph.tensors.at("x").is_symbolic == std::vector{true, false});
  CHECK(archive->evaluation() == nullptr);
  CHECK(archive->stored_batch() == nullptr);
}

TEST_CASE("a node has its op, its place and its subgraph") {
  const ArchivePtr archive = open_archive(stored_file());
  const std::vector<Node>& nodes = archive->program().graph.nodes;
  const Node& linear = *std::ranges::find(nodes, "linear", &Node::op);
  CHECK(linear.module == "first");
  CHECK(linear.module_class == "torch.nn.modules.linear.Linear");
  CHECK_THAT(linear.source, mentions("storage.py:"));
  const Node& wrap =
      *std::ranges::find(nodes, "higher_order.wrap_with_set_grad_enabled", &Node::op);
  const Node& clamp = wrap.inputs.at(1).value.graph->nodes.back();
  CHECK(clamp.op == "clamp");
  CHECK(clamp.inputs.at(1).value.real == -HUGE_VAL);
}

TEST_CASE("a guard on a remainder of the batch leaves only the example's size") {
  const Edit guard{graph_json, R"("guards_code": [)",
                   R"("guards_code": ["(L['x'].size()[0] % 2) == 0"], "old": [)"};
  CHECK(edited({guard})->program().batches == Range{2, 3});
}

TEST_CASE("a compact archive has all but the parameters and the batch") {
  const ArchivePtr whole = open_archive(module_fixtures() / "checked.pt2");
  const ArchivePtr compact = open_compact(whole->compact(), "copy");
  CHECK(compact->graph_hash() == whole->graph_hash());
  CHECK(values_of(*compact, "norm.running_var") == Values(4, 1));
  CHECK_THROWS_WITH(values_of(*compact, "conv.weight"), mentions("without the values of"));
  CHECK(whole->stored_batch() != nullptr);
  CHECK(compact->stored_batch() == nullptr);
  const auto& stored = compact->evaluation()->stored;
  const auto constant = std::ranges::find_if(
      stored, [](const auto& entry) { return entry.second.role == StoredTensor::Role::constant; });
  REQUIRE(constant != stored.end());
  CHECK(values_of(*compact, constant->second) == Values{0.5});
}

TEST_CASE("a compact archive keeps of a traceback only a file's name and a line") {
  const std::string traceback = to_json(
      "File \"/home/ada/net.py\", line 12, in forward\n  x = secret(\"\\\\\", x)\n"
      "File \"/home/ada/site-packages/torch/nn/linear.py\", line 7, in forward\n  linear(x)");
  const std::string key = R"("stack_trace": )";
  const ArchivePtr whole = edited({{graph_json, key, key + traceback + R"(, "other": )"}});
  const std::string bytes = whole->compact();
  const std::string graph = unpack(bytes)->whole(graph_json, INT64_MAX);
  for (const char* word : {"/home", "secret", "in forward"}) CHECK_FALSE(contains(graph, word));

  const ArchivePtr compact = open_compact(bytes, "copy");
  const auto sources = [](const ArchivePtr& archive) {
    return transformed(archive->program().graph.nodes, &Node::source);
  };
  CHECK(sources(compact) == sources(whole));
  CHECK(std::ranges::count(sources(compact), "net.py:12") == 1);
  CHECK(compact->graph_hash() == whole->graph_hash());
}

TEST_CASE("the hashes follow the graph and the weights, and not the source lines") {
  const ArchivePtr archive = open_archive(stored_file());
  // Runs store them.
  CHECK(archive->graph_hash() == "22ec61fd40d7ed15b858b1d10598cdba");
  CHECK(archive->weights_hash() == "6c1350877e40d88a940e84ecfa6be4c9");
  CHECK(edited({{graph_json, "storage.py", "other.py"}})->graph_hash() == archive->graph_hash());
  CHECK(edited({{graph_json, "\"as_float\": 2.0", "\"as_float\": 2.5"}})->graph_hash() !=
        archive->graph_hash());
  ModuleContents contents = contents_of(stored_file());
  contents.at("data/weights/weight_0")[0] ^= 1;
  CHECK(open_contents(contents)->graph_hash() == archive->graph_hash());
  CHECK(open_contents(contents)->weights_hash() != archive->weights_hash());
  contents.at("data/constants/tensor_0")[0] ^= 1;
  CHECK(open_contents(contents)->graph_hash() != archive->graph_hash());
}

TEST_CASE("a newer schema is read only as far as it is understood") {
  const Edit newer{graph_json, "\"minor\": 20", "\"minor\": 99"};
  const auto with_field = [](const std::string& value) {
    return Edit{graph_json, "\"target\":", fmt::format("\"gradient\": {}, \"target\":", value)};
  };
  CHECK_NOTHROW(edited({newer}));
  CHECK_NOTHROW(edited({newer, with_field("null")}));
  CHECK_THROWS_WITH(edited({newer, with_field("\"custom\"")}), mentions("wrote 'gradient' in it"));
  CHECK_THROWS_WITH(edited({{graph_json, "\"as_float\"", "\"as_decimal\""}}),
                    mentions("as_decimal"));
  CHECK_THROWS_WITH(edited({{graph_json, "\"major\": 8", "\"major\": 9"}}),
                    mentions("schema 9.20"));
  CHECK_THROWS_WITH(edited({{"archive_version", "0", "1"}}), mentions("archive_version"));
  CHECK_THROWS_WITH(edited({{"convoy/manifest.json", "1", "2"}}, module_fixtures() / "checked.pt2"),
                    mentions("use a newer convoy"));
}

TEST_CASE("a tensor that cannot be read is refused by its name") {
  const auto with_weights = [](const std::string& old, const std::string& replacement) {
    return edited({{weights_json, old, replacement}});
  };
  CHECK_THROWS_WITH(with_weights("\"use_pickle\": false", "\"use_pickle\": true"),
                    mentions("'transposed': it is pickled"));
  CHECK_THROWS_WITH(with_weights("\"layout\": 7", "\"layout\": 1"), mentions("sparse"));
  CHECK_THROWS_WITH(with_weights("{\"as_int\": 8}", "{\"as_int\": 9}"),
                    mentions("'later': the file lacks its values"));
  CHECK_THROWS_WITH(with_weights("{\"as_int\": 8}", "{\"as_int\": -1}"), mentions("negative"));
  CHECK_THROWS_WITH(with_weights("{\"as_int\": 8}", "{\"as_int\": 5}"),
                    mentions("'transposed' and 'later' share memory"));
  CHECK_THROWS_WITH(edited({{"byteorder", "little", "big"}}), mentions("big-endian"));
}

TEST_CASE("other files of PyTorch are told apart") {
  const auto with = [](const Names& names) {
    ModuleContents contents;
    for (const std::string& name : names) contents[name];
    return open_contents(contents);
  };
  CHECK_THROWS_WITH(with({"data.pkl"}), mentions("torch.save"));
  CHECK_THROWS_WITH(with({"data.pkl", "constants.pkl"}), mentions("TorchScript"));
  CHECK_THROWS_WITH(with({"data/aotinductor/model/a.so"}), mentions("AOTInductor"));
  CHECK_THROWS_WITH(with({"serialized_exported_program.json"}), mentions("an older PyTorch"));
  CHECK_THROWS_WITH(with({graph_json, "data/weights/model.pt"}), mentions("an older PyTorch"));
  const ScratchFolder folder;
  const auto open = [&](std::string_view content) {
    write_file(folder / "a.pt2", content);
    return open_archive(folder / "a.pt2");
  };
  CHECK_THROWS_WITH(open(""), mentions("it is empty"));
  CHECK_THROWS_WITH(open("\x80\2"), mentions("pickle"));
  CHECK_THROWS_WITH(open(read_file(stored_file()).substr(0, 2000)), mentions("it is truncated"));
}

TEST_CASE("a sketch keeps the distance between two tensors, wherever they differ") {
  const auto length = [](const std::vector<float>& values) {
    double total = 0;
    for (const double sum : sketch(values)) total = std::hypot(total, sum);
    return total;
  };
  std::vector<float> values(10'000);
  values[7777] = 3;
  CHECK(length(values) == 3);
  CHECK(length(std::vector<float>(10'000, 1)) == Approx(100).epsilon(0.3));
}

}  // namespace
}  // namespace convoy::pt2
