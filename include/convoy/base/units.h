// Sizes and durations as people type and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace convoy {

/// Reads "12gb", "1.5 GiB", "512M" or a bare number of bytes. All units are binary, as schedulers
/// take them. Throws InputError.
int64_t parse_bytes(std::string_view text);

/// Reads "120:00:00", "2-12:00:00", "90m", "1h30m" or "45s" as seconds. A bare number and "10:00"
/// are refused, since schedulers disagree on what they mean. Throws InputError.
double parse_seconds(std::string_view text);

/// "1.5 GiB".
std::string format_bytes(int64_t bytes);

/// "4.2s", "3m05s", "2h10m".
std::string format_seconds(double seconds);

/// "0.9312". What four decimals would show badly gets an exponent: "3.125e-06".
std::string format_metric(double value);

/// "37%" for 0.37.
std::string format_percent(double share, int decimals = 0);

}  // namespace convoy
