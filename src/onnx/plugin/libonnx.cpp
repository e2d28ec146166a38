// A model's messages, by libonnx. The fields that hold the tensors' elements are only begun here,
// so that no message ever holds a weight.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <onnx/onnx_pb.h>

#include "encoder.h"

namespace convoy::onnx {
namespace {

namespace proto = ::ONNX_NAMESPACE;

/// The key and the length that precede a field's bytes.
std::string field_start(int number, size_t bytes) {
  constexpr int length_delimited = 2;
  std::string start;
  {
    google::protobuf::io::StringOutputStream stream(&start);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.WriteTag(number << 3 | length_delimited);
    coded.WriteVarint64(bytes);
  }
  return start;
}

void set_entry(proto::StringStringEntryProto& entry, const std::string& key,
               const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

void set_port(proto::ValueInfoProto& info, const Port& port) {
  info.set_name(port.name);
  if (!port.description.empty()) info.set_doc_string(port.description);
  proto::TypeProto_Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(port.type));
  for (const int64_t extent : port.shape) {
    proto::TensorShapeProto_Dimension& axis = *type.mutable_shape()->add_dim();
    if (extent == any_batch) {
      axis.set_dim_param("batch");
    } else {
      axis.set_dim_value(extent);
    }
  }
}

void set_graph(proto::GraphProto& message, const Graph& graph, const std::string& name);

void set_attribute(proto::AttributeProto& message, const Attribute& attribute) {
  message.set_name(attribute.name);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    message.set_type(proto::AttributeProto::INT);
    message.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&attribute.value)) {
    message.set_type(proto::AttributeProto::FLOAT);
    message.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    message.set_type(proto::AttributeProto::STRING);
    message.set_s(*text);
  } else if (const auto* list = std::get_if<Integers>(&attribute.value)) {
    message.set_type(proto::AttributeProto::INTS);
    message.mutable_ints()->Add(list->begin(), list->end());
  } else if (const auto* texts = std::get_if<Names>(&attribute.value)) {
    message.set_type(proto::AttributeProto::STRINGS);
    for (const std::string& each : *texts) message.add_strings(each);
  } else {
    message.set_type(proto::AttributeProto::GRAPH);
    set_graph(*message.mutable_g(), *std::get<std::shared_ptr<const Graph>>(attribute.value),
              attribute.name);
  }
}

void set_graph(proto::GraphProto& message, const Graph& graph, const std::string& name) {
  message.set_name(name);
  for (const Node& node : graph.nodes) {
    proto::NodeProto& added = *message.add_node();
    added.set_name(node.outputs.at(0));
    added.set_op_type(node.op);
    for (const std::string& input : node.inputs) added.add_input(input);
    for (const std::string& output : node.outputs) added.add_output(output);
    for (const Attribute& each : node.attributes) set_attribute(*added.add_attribute(), each);
  }
  for (const Port& port : graph.inputs) set_port(*message.add_input(), port);
  for (const Port& port : graph.outputs) set_port(*message.add_output(), port);
}

/// All of an initializer's field in its graph, up to its elements.
std::string encode_tensor(const Initializer& tensor, const std::string& file_name,
                          std::optional<int64_t> offset) {
  proto::TensorProto message;
  message.set_name(tensor.name);
  message.set_data_type(static_cast<int>(tensor.type));
  message.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  if (offset) {
    message.set_data_location(proto::TensorProto::EXTERNAL);
    set_entry(*message.add_external_data(), "location", file_name);
    set_entry(*message.add_external_data(), "offset", std::to_string(*offset));
    set_entry(*message.add_external_data(), "length", std::to_string(tensor.bytes()));
  }
  std::string fields = message.SerializeAsString();
  const size_t elements = offset ? 0 : tensor.bytes();
  if (!offset) fields += field_start(proto::TensorProto::kRawDataFieldNumber, elements);
  return field_start(proto::GraphProto::kInitializerFieldNumber, fields.size() + elements) + fields;
}

std::string signature() {
  proto::ModelProto message;
  message.set_ir_version(ir_version);
  message.set_producer_name("convoy");
  return message.SerializeAsString();
}

/// A message's fields may come in any order, so it can be joined from parts.
Encoding encode(const Model& model, const ExternalData& external) {
  Encoding encoding;
  proto::GraphProto graph;
  set_graph(graph, model.graph, "model");
  size_t graph_bytes = graph.ByteSizeLong();
  for (size_t i = 0; i < model.initializers.size(); ++i) {
    const Initializer& tensor = model.initializers[i];
    encoding.tensors.push_back(encode_tensor(tensor, external.file_name, external.offsets[i]));
    graph_bytes += encoding.tensors.back().size() + (external.offsets[i] ? 0 : tensor.bytes());
  }

  proto::ModelProto before;
  before.set_producer_version(model.producer_version);
  before.set_doc_string(model.description);
  encoding.head = signature() + before.SerializeAsString() +
                  field_start(proto::ModelProto::kGraphFieldNumber, graph_bytes) +
                  graph.SerializeAsString();

  proto::ModelProto after;
  proto::OperatorSetIdProto& operators = *after.add_opset_import();
  operators.set_domain("");
  operators.set_version(opset);
  for (const auto& [key, value] : model.metadata)
    set_entry(*after.add_metadata_props(), key, value);
  encoding.tail = after.SerializeAsString();
  return encoding;
}

}  // namespace
}  // namespace convoy::onnx

extern "C" const convoy::onnx::Encoder* convoy_libonnx_plugin() {
  static constexpr convoy::onnx::Encoder encoder{convoy::onnx::signature, convoy::onnx::encode};
  return &encoder;
}
