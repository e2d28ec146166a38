convoy_module(onnx FOLDERS rows USES ops)

# Protobuf is large, and no training rank should have to load it.
if(TARGET libonnx)
  convoy_plugin(libonnx SOURCES plugin/libonnx.cpp USES base PRIVATE libonnx)
  add_dependencies(convoy_format_plugins convoy_libonnx)
endif()
