#pragma once

/// The inner loops of exact products of 8-bit integers, and of dynamic quantisation. As in
/// `inner_loops.hpp`, only plain data crosses this boundary.

#include <cstddef>
#include <cstdint>

#include "engine/integer_layout.hpp"

namespace tenon::detail::kernels::simd {

/// One step of an epilogue, which is applied in f32 to a value that stays in registers.
struct Stage {
  static constexpr int most = 24;

  enum class Kind : std::uint8_t {
    // The other operand is a row of floats in `data`, or if that is null, `number`.
    add,
    subtract,
    multiply,
    divide,
    at_least,
    at_most,
    round,
    /// Rounds, adds `zero_point`, and keeps the result from `least` to `number`.
    quantise,
    /// Converts a value below 2^31 to a byte, and back.
    through_byte,
    /// `data` is a matrix like the output.
    add_floats,
    /// Adds `(data - zero_point) * number`, for such a matrix of bytes.
    add_bytes
  };

  Kind kind = Kind::add;
  /// 128 if the bytes are signed.
  std::int32_t sign = 0;
  float number = 0;
  float zero_point = 0;
  float least = 0;
  const std::byte* data = nullptr;
};

/// What becomes of the sums of a block. All pointers are to its corner.
struct IntegerOutput {
  /// Sums are stored as they are. Floats that become bytes are below 2^31.
  enum class Stored : std::uint8_t { sums, floats, bytes };

  Stored stored = Stored::sums;
  std::byte* y = nullptr;
  /// In elements: between the rows of `y`, and between those of the stages' matrices.
  std::int64_t stride = 0;
  std::int64_t stage_stride = 0;
  int stage_count = 0;
  Stage stages[Stage::most];
};

/// How the loops want their activations.
enum class Activations : std::uint8_t { unsigned_bytes, signed_bytes, shorts };

/// Some rows times some columns. The first column is a multiple of `column_unit`.
struct IntegerBlock {
  static constexpr std::int64_t row_unit = 12;
  static constexpr std::int64_t column_unit = 64;
  static constexpr std::int64_t most_rows = 17 * row_unit;

  const IntegerLayout& layout;
  const std::byte* matrix;
  /// Where the activations of each row start. The last is repeated up to a multiple of `row_unit`.
  const std::byte* const* starts;
  /// For each run, its distance in bytes from a row's start.
  const std::int64_t* runs;
  std::int64_t rows;
  std::int64_t first;
  std::int64_t columns;
  /// Of the activations, in the form that the loops want.
  std::int32_t zero_point;
  /// For `widened_panels` of twice the usual size, if the activations are shorts.
  std::byte* room;
  const IntegerOutput& output;
};

struct IntegerLoops {
  /// By `IntegerLayout::Kind`.
  Activations activations[3];
  std::int64_t widened_panels;
  void (*multiply)(const IntegerBlock&);
  /// Stores the least and the greatest of 0 and `x`, or NaN twice if there is one.
  void (*find_extremes)(const float* x, std::int64_t count, float& least, float& greatest);
  void (*quantise)(const float* x, std::int64_t count, float scale, float zero_point, std::byte* y);
};

}  // namespace tenon::detail::kernels::simd
