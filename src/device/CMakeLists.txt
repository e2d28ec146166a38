convoy_module(device
  SOURCES command.cpp communicator.cpp custom_kernels.cpp device_model.cpp transport.cpp
  USES base)
