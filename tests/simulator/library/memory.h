// Device memory and pinned host memory.
//
// Device allocations come from one reserved range whose addresses are never reused. Each starts as
// NaNs and lies between guard pages, with a canary in the slack that alignment leaves at both ends.
// The addresses that the program is given are never mapped. The bytes lie a fixed distance further
// on, where only the simulator looks, so running work changes no protection.
#pragma once

#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <string>

namespace convoy::simulator {

/// Null when the device has too little memory left.
void* allocate_device(size_t bytes);
void free_device(void* pointer);
size_t free_device_bytes();

/// Uses memory up for good, as a library does. False when too little is left.
bool take_for_library(size_t bytes);

void* allocate_pinned(size_t bytes);
void free_pinned(void* pointer);

/// Whether `pointer` lies among the addresses given out so far, freed or not, or in their guards.
/// Safe in a signal handler.
bool is_device_address(const void* pointer);

/// Where the bytes at a device address lie.
char* backing_of(const void* device_pointer);

/// Where `pointer`, or the address that it backs, lies relative to the nearest allocation, in
/// words.
std::string describe_address(const void* pointer);

struct Range {
  const void* start = nullptr;
  size_t bytes = 0;
};

bool overlap(Range first, Range second);

/// Fails, naming `what`, unless the range is empty or is aligned and inside one device allocation.
void require_device(Range range, size_t alignment, const std::string& what);

/// Fails unless the range is inside one pinned allocation. Returns that allocation's count of
/// writes by the device, for the caller to read or raise.
uint64_t& require_pinned(Range range, const std::string& what);

/// Fails, blaming `writer`, if a canary of the allocation that holds `pointer` has changed.
void check_canaries(const void* pointer, const std::string& writer);

/// Leaves NaNs in a workspace, as a library leaves garbage: in all of a small one, and at both ends
/// of a large one.
void spoil_workspace(void* start, size_t bytes);

/// While one exists, this thread acts as the device: illegal accesses are trapped, and it rounds in
/// the default way whatever the program has set.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;

 private:
  std::fenv_t host_rounding_{};
};

}  // namespace convoy::simulator
