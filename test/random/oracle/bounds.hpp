#pragma once

#include <tenon/core/tensor.hpp>

#include "interval.hpp"

namespace tenon::test {

/// What a tensor may hold.
struct Bounds {
  DType dtype;
  Ints shape;
  /// In row-major order, with two for a complex element. Those of a half type are in f32, since
  /// Tenon rounds them only where they are stored.
  Intervals numbers;
  /// It is computed from constants alone, so an optimiser may fold it into weights.
  bool is_constant = false;
  /// Pairs of positions, of which the second must not hold less than the first.
  std::vector<std::pair<std::int64_t, std::int64_t>> rises{};

  static Bounds of(const Tensor& tensor);
  static Bounds filled(const TensorType& type, const Interval& value);

  /// The type that each number is computed in.
  DType lane() const { return detail::compute_type(detail::real_type(dtype)); }
  bool is_half() const { return dtype == DType::f16 || dtype == DType::bf16; }
  /// The type of its elements between two nodes.
  DType wide_type() const { return is_half() ? DType::f32 : dtype; }
  bool is_exact() const;

  /// Rounds a half type, as an output or an explicit cast does.
  void round();
  /// Allows a half type to have been rounded or not.
  void allow_rounding();

  /// A tensor of `wide_type` with one end of each interval, or with its only value.
  Tensor ends(double Interval::* end) const;
};

/// The offset of each element of a strided view, in row-major order.
std::vector<std::int64_t> offsets_of(const Ints& shape, const Ints& strides);

}  // namespace tenon::test
