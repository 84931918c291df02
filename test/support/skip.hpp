#pragma once

/// How a test case says that it could not run here.
///
///     TEST_CASE("a real model loads" * may_skip()) {
///       const auto data = test_data();
///       if (!data) return;
///
/// A program in which a case was skipped and none failed exits with 77, which Meson reports as a
/// skip.

#include <filesystem>
#include <optional>
#include <string>

#include <doctest/doctest.h>

namespace tenon::test {

/// Marks a case that `test/meson.build` runs apart from the others of its file, so that they are
/// still reported as passing when it is skipped.
inline doctest::test_suite may_skip() { return {"may skip"}; }

/// Prints the reason and records the skip. The case must then return.
void skip(const std::string& reason);

/// The folder that TENON_TEST_DATA names. Without one, the case is skipped.
std::optional<std::filesystem::path> test_data();

}  // namespace tenon::test
