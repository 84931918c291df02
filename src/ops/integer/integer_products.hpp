#pragma once

/// Turns a product or a convolution of 8-bit integers with constant weights into a packed one.

#include <map>

#include <tenon/ops/convolution.hpp>

#include "portable/integer_matrix.hpp"

namespace tenon::detail {

/// The value of a constant, or of the simple operators that exporters apply to one. It is null for
/// anything else. This runs before folding, which would turn the weights into floats.
Tensor early_constant(const AnyValue& value);

/// Whether a scale or a zero point is one number.
bool is_one_number(const AnyValue& value);

/// The operands as the graph has them. The zero points may be empty.
struct IntegerOperands {
  AnyValue x;
  AnyValue x_zero_point;
  AnyValue weights;
  AnyValue weights_zero_point;
  /// Empty for a matrix product.
  std::optional<ops::Conv> conv{};
  /// Whether the matrix has a row for each column of the product.
  bool is_transposed = false;
};

/// Packed weights, by the nodes that they came from and by how those were read.
using PackedConstants = std::map<std::vector<std::int64_t>, std::pair<IntegerLayout, AnyValue>>;

class IntegerProduct {
 public:
  /// Returns nothing unless the engine can take these operands.
  static std::optional<IntegerProduct> of(const IntegerOperands& operands);

  std::int64_t columns() const { return weights_.codes.shape[0]; }
  /// The axis of the sums that the columns run along, counted from the end.
  std::int64_t column_axis() const;
  /// Whether no sum can leave the range of i32, with this much added.
  bool has_room_for(double bias) const;
  /// Has the engine add a constant with a number for each column, and says whether it could.
  bool take_bias(const AnyValue& bias);

  /// Adds the node that computes the sums.
  AnyValue add(const std::string& name, PackedConstants& packed) const;

 private:
  IntegerOperands operands_;
  kernels::IntegerWeights weights_;
  NodeId bias_ = -1;
};

}  // namespace tenon::detail
