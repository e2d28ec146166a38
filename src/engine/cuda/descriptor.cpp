#include "descriptor.h"

#include <array>

namespace convoy::cuda {

void check(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    throw out_of_gpu_memory(fmt::format("cuDNN ran out while {}", doing));
  }
  throw Error("cuDNN failed while {}: {}", doing, describe_status(status));
}

std::string describe_status(cudnnStatus_t status) {
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return fmt::format("{}{}", cudnnGetErrorString(status),
                     detail[0] == '\0' ? "" : fmt::format(" ({})", trim(detail.data())));
}

bool is_unsupported(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t kind) {
  cudnnBackendDescriptor_t made = nullptr;
  check(cudnnBackendCreateDescriptor(kind, &made), "making a descriptor");
  handle_.reset(made);
}

void Descriptor::set(Name name, Type type, int64_t count, const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, count, values), "filling in a descriptor");
}

void Descriptor::set(Name name, const Descriptor& value) {
  set_one(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value.get());
}

void Descriptor::set(Name name, const std::vector<int64_t>& values) {
  set(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
}

int64_t Descriptor::read(Name name, Type type, int64_t capacity, void* values) const {
  int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, capacity, &count, values),
        "reading a descriptor");
  return count;
}

int64_t Descriptor::read_integer(Name name) const {
  int64_t value = 0;
  read(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

}  // namespace convoy::cuda
