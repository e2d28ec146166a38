convoy_plugin(nccl SOURCES transport.cpp USES device PRIVATE NCCL CUDA::cudart)
