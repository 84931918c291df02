#pragma once

/// Rounds a matrix of weights to f16, or to integers in blocks.

#include <tenon/runtime/quantise.hpp>

#include "portable/workers.hpp"

namespace tenon::detail {

/// A matrix of f32, f16 or bf16. Blocks run along its rows, each of which holds all the weights of
/// one output of a product, or one entry of a table.
struct WeightMatrix {
  /// The rows are its first axis, unless it is transposed.
  Tensor stored;
  bool is_transposed = false;

  std::int64_t rows() const { return stored.shape()[is_transposed ? 1 : 0]; }
  std::int64_t row_length() const { return stored.size() / rows(); }
  /// Copies `count` rows from `first` on, as f32.
  void read(std::int64_t first, std::int64_t count, float* to) const;
};

/// Whether the two have the same rows, however they are stored.
bool have_same_rows(const WeightMatrix& a, const WeightMatrix& b);

struct RoundedWeights {
  /// Halves in the stored shape, or else codes. These three are as `ops::MatMulNBits` takes them.
  Tensor values;
  Tensor scales{};
  Tensor zero_points{};
  /// As in `QuantisedLayer`. It is not finite if a weight was not, or has overflowed.
  double error = 0;

  std::int64_t byte_size() const {
    return values.byte_size() + scales.byte_size() + zero_points.byte_size();
  }
};

RoundedWeights round_to_halves(const Tensor& weights, const kernels::Workers& workers);

RoundedWeights round_to_blocks(const WeightMatrix& matrix, DType scale_type,
                               const QuantiseOptions& options, const kernels::Workers& workers);

}  // namespace tenon::detail
