#pragma once

/// Writes and reads the matrices that `engine/narrow_layout.hpp` describes.

#include "portable/workers.hpp"

namespace tenon::detail::kernels {

/// From a matrix of f16 or bf16 that is [depth, columns] with any strides.
Tensor pack_halves(const NarrowLayout& layout, const Operand& matrix);

/// One column of a quantised matrix. Its arrays are padded to whole blocks.
struct ColumnOfCodes {
  std::vector<std::uint8_t> codes;
  std::vector<float> scales;
  std::vector<float> zeros;
};

/// `read(column, into)` fills in each column.
Tensor pack_codes(const NarrowLayout& layout,
                  const std::function<void(std::int64_t, ColumnOfCodes&)>& read);

namespace portable {

/// It never rounds activations.
Step prepare(const NarrowProductCall& call, const Workers& workers, Scratch& scratch);

}  // namespace portable
}  // namespace tenon::detail::kernels
