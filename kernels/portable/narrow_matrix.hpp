#pragma once

/// Writes and reads the matrices that `engine/narrow_layout.hpp` describes.

#include "portable/workers.hpp"

namespace tenon::detail::kernels {

/// From a matrix of f16 or bf16 that is [depth, columns] with any strides.
void pack_halves(const NarrowLayout& layout, const Operand& matrix, std::uint8_t* to);

/// One column of a quantised matrix. Its arrays are padded to whole blocks.
struct ColumnOfCodes {
  std::vector<std::uint8_t> codes;
  std::vector<float> scales;
  /// The layout's kind says which of these counts, if either.
  std::vector<std::uint8_t> byte_zeros;
  std::vector<float> float_zeros;
};

/// From bytes that hold codes of so many bits, the lowest first.
void unpack_codes(const std::uint8_t* bytes, std::int64_t bits, std::span<std::uint8_t> codes);

/// `read(column, into)` fills in each column.
void pack_codes(const NarrowLayout& layout, std::uint8_t* to,
                const std::function<void(std::int64_t, ColumnOfCodes&)>& read);

namespace portable {

/// It never rounds activations.
Step prepare(const NarrowProductCall& call, const Workers& workers, Scratch& scratch);

}  // namespace portable
}  // namespace tenon::detail::kernels
