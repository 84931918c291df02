#pragma once

/// The calls that slide a window: convolution, pooling and their adjoints.

#include "calls.hpp"

namespace tenon::test {

/// The sum for each element of the call's output.
std::vector<Sum> sums_of(const detail::ConvCall& call, CallMemory& memory, Sum::Method method);
std::vector<Sum> sums_of(const detail::ConvTransposeCall& call, CallMemory& memory);
std::vector<Sum> sums_of(const detail::ConvWeightsCall& call, CallMemory& memory);
std::vector<Sum> sums_of(const detail::UnpoolCall& call, CallMemory& memory);

Intervals pooled(const detail::PoolCall& call, CallMemory& memory);

}  // namespace tenon::test
