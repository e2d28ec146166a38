// Catch2, version 2 or 3. Tests include this and never Catch2's own headers.
#pragma once

#if CONVOY_CATCH_MAJOR >= 3
#include <catch2/catch_approx.hpp>
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
using Catch::Approx;
#define CONVOY_SUBSTRING_MATCHER Catch::Matchers::ContainsSubstring
#else
#include <catch2/catch.hpp>
#define CONVOY_SUBSTRING_MATCHER Catch::Matchers::Contains
#endif

/// For CHECK_THAT and CHECK_THROWS_WITH.
inline auto mentions(const std::string& text) {
  return CONVOY_SUBSTRING_MATCHER(text);
}
