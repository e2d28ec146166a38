// The one call that the simulator adds to CUDA's.
#pragma once

#include <cstddef>

/// Makes a launch of `kernel` run `body`, which does the work of the whole grid on the host, and
/// throws std::logic_error to report a fault.
/// `argument_bytes` has the size of each of the kernel's parameters. The name and sizes are copied.
extern "C" [[gnu::visibility("default")]] void convoy_register_host_body(
    const void* kernel, const char* name,
    void (*body)(void** arguments, unsigned blocks, unsigned threads_per_block),
    const size_t* argument_bytes, int argument_count);
