#pragma once

/// The inputs that `check_operator` and `benchmark_operator` try an operator on:
///
///     Sample sample{{4, 8}, Tensor::of<std::int64_t>({2}, {0, 3})};  // Random data, and indices.

#include <tenon/core/tensor.hpp>

namespace tenon {

/// A shape, to be filled with random values, or the values themselves. Real and complex values are
/// converted to each type that the port takes; others are used only as they are.
struct SampleInput {
  SampleInput(std::initializer_list<std::int64_t> sizes) : shape(sizes) {}
  SampleInput(const Ints& sizes) : shape(sizes) {}
  SampleInput(const Tensor& tensor) : shape(tensor.shape()), values(tensor) {}

  Ints shape;
  Tensor values;
};

/// The inputs of one call of an operator.
using Sample = std::vector<SampleInput>;

}  // namespace tenon
