#pragma once

/// The micro-kernel of a convolution with one filter, as ends a generator of sound or a segmenter.
/// The ordinary one has its vectors along the filters, and would use one lane of each. This one has
/// them along the channels, and its panel is a plain column.

#include "cpu/isa/normalise.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

TENON_INLINE float row_times_column(const ProductBlock<float>& block, std::int64_t row) {
  const IndirectionShape indirection = block.indirection;
  const float* const* starts = block.starts + (indirection.rows < block.rows ? 0 : row);
  const float* weights = block.panel;
  Floats sums(0.0F);
  for (std::int64_t segment = 0; segment < block.segments; ++segment) {
    const float* x = starts[segment * indirection.rows] + block.skip + row * indirection.stride;
    for_each_vector(block.segment_length, [&](std::int64_t i, std::int64_t count) TENON_LAMBDA {
      sums = multiply_add(load(x + i, count), load(weights + i, count), sums);
    });
    weights += block.segment_length;
  }
  return reduce_lanes<Primitive::add, width_of<float> / 2>(sums, float_lanes);
}

inline void multiply_column(const ProductBlock<float>& chain) {
  for (const ProductBlock<float>* slice = &chain; slice != nullptr; slice = slice->next) {
    const ProductBlock<float> block = *slice;
    const auto [y, stride, bias, residual, clamps, low, high] = block.output;
    for (std::int64_t row = 0; row < block.rows; ++row) {
      const float start = block.resumes ? y[row * stride] : bias != nullptr ? *bias : 0;
      float sum = start + row_times_column(block, row);
      if (residual != nullptr) sum += residual[row * stride];
      if (clamps && sum < low) sum = low;
      if (clamps && sum > high) sum = high;
      y[row * stride] = sum;
    }
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
