convoy_module(device SOURCES command.cpp communicator.cpp device_model.cpp transport.cpp USES base)
